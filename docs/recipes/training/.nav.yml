title: Training
nav:
  - index.md
  - freeze-parameters.md
  - sparse-embedding-updates.md
  - input-pipeline.md
  - async-checkpoints.md
