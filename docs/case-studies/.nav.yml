title: Case studies
nav:
  - gpt2.md
  - ode-fit.md
