defaults:
  - cpu

accelerator: cuda
