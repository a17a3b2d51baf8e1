# One Slurm array task per job. Set hydra.launcher.partition, .account and so on as needed.
defaults:
  - submitit_slurm

timeout_min: 720
cpus_per_task: 2
array_parallelism: 64
max_num_timeout: 20 # how often a job is requeued at its time limit; it resumes from its checkpoint
