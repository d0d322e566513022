nav:
  - cpu.md
  - gpu.md
  - tpu.md
  - recorded-runs.md
  - versions.md
