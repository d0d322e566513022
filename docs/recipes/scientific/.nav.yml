title: Scientific computing
nav:
  - index.md
  - implicit-differentiation.md
  - long-simulation-gradients.md
  - sparse-jacobians.md
  - stencils.md
  - small-matrices.md
  - pairwise-distances.md
  - neighbor-lists.md
  - mcmc-chains.md
  - environment-resets.md
