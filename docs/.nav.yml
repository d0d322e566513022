append_unmatched: true
nav:
  - Home: index.md
  - Start:
      - overview.md
      - checklist.md
      - questions.md
      - myths.md
  - Recipes: recipes
  - Doctor: doctor
  - Tutorials: tutorials
  - Hardware: hardware
  - Measuring:
      - check-your-machine.md
      - compare.md
      - write-a-recipe.md
      - method.md
  - Reference: reference
