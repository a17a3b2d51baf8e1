defaults:
  - quiet
  - _self_
  - problem: reconnection
  - preset: null  # demo, reference or paper, for problem=reconnection

out: ???  # the store to write
overwrite: false
progress: true
device: cpu  # or cuda, for the PIC problems (experimental; see docs/pic.md)

hydra:
  help:
    template: |
      usage: closures simulate [problem=NAME] [preset=NAME] out=FILE [key=value ...]

      Runs a built-in problem and writes a store. The presets are sizes of problem=reconnection.

      Choices (group=name):

      $APP_CONFIG_GROUPS
      Keys of this problem (key=value):

      $CONFIG
