nav:
  - index.md
  - rules
