_target_: lightning.pytorch.loggers.WandbLogger
project: closures
mode: ${oc.env:WANDB_MODE,offline} # online needs `wandb login`
entity: null
name: null # null: the job's overrides
group: null # null: the sweep
save_dir: null # null: the directory of the sweep, or else of the job
settings: # no probing of the machine or its network
  x_disable_stats: true
  x_disable_meta: true
  x_disable_machine_info: true
