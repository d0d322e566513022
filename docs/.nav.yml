nav:
  - Home: index.md
  - check-your-machine.md
  - "recipes/*"
  - "*"
