# Arguments of lightning.Trainer. Add any other with a plus, as in +trainer.profiler=simple.
accelerator: cpu
devices: 1
max_epochs: 1 # null: no limit but max_steps
max_steps: -1 # -1: no limit but max_epochs
gradient_clip_val: null
accumulate_grad_batches: 1
num_sanity_val_steps: 0
enable_model_summary: false
