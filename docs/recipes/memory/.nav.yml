title: Memory
nav:
  - index.md
  - donate-buffers.md
  - remat.md
  - accumulate-gradients.md
  - scan-outputs.md
  - host-offload.md
  - in-place-updates.md
