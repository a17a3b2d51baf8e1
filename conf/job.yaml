# Shared by the verbs that give each job an output directory.
defaults:
  - quiet
  - _self_

overwrite: false # replace the results in the output directory instead of keeping or resuming them
progress: true
plugins: [] # Python files of your own to import first
optimized_metric: null # the metric that ranks the jobs of a sweep, and that a sweeper optimises
direction: minimize # or maximize

hydra:
  sweep:
    subdir: ${job_name:${hydra.overrides.task}}
