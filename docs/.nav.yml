nav:
  - Home: index.md
  - Measuring:
      - check-your-machine.md
      - compare.md
      - write-a-recipe.md
      - method.md
  - "recipes/*"
  - "*"
