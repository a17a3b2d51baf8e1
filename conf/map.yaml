defaults:
  - job
  - _self_
  - problem: brio_wu
  - model: wsindy_plain
  - map: ${problem}

size: reduced # reduced: a few minutes on 2 cores; paper: the size of arXiv:2312.05339
estimate: false # only state the cost
workers: null # processes; null: one per core
seed: 0
out: outputs/map/${hydra:runtime.choices.problem}_${hydra:runtime.choices.model}_${size}

hydra:
  run:
    dir: ${out}
  help:
    template: |
      usage: closures map [problem=NAME] [model=wsindy_plain|wsindy] [size=reduced|paper] [key=value ...]

      Maps how often each equation is recovered, and the entropy, over initial conditions.
      The problems are brio_wu, blast, orszag_tang and shock_cloud. The same command resumes.

      Keys of this map (key=value):

      $CONFIG
