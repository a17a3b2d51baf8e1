# One fit shared by several processes. Add trainer.accelerator=cuda for GPUs.
defaults:
  - cpu

strategy: ddp
devices: 2
num_nodes: 1
