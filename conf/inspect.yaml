defaults:
  - quiet
  - reading@data
  - _self_

path: ${data.path}
data:
  path: null

hydra:
  help:
    template: |
      usage: closures inspect RUN [key=value ...]

      Shows what a run holds, how it is read, and which experiments it supports.

      Keys (key=value):

      $CONFIG
