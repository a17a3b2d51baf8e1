defaults:
  - job
  - _self_
  - trainer: cpu
  - callbacks: default
  - logger: csv
  - problem: reconnection
  - data: ???
  - model: ???
  - experiment: nn_boost
  - sweep: null

seed: 0

hydra:
  run:
    dir: outputs/${hydra.runtime.choices.experiment}/${now:%Y-%m-%d_%H-%M-%S_%f}
  help:
    template: |
      usage: closures train [experiment=NAME] [data.path=RUN] [key=value ...]

      Fits a closure or discovers equations. Without data.path a built-in run supplies the data.
      With -m, comma-separated values make a sweep: -m experiment=nn_lab,nn_boost seed=0,1,2

      Choices (group=name):

      $APP_CONFIG_GROUPS
      Keys of this experiment (key=value):

      $CONFIG
