defaults:
  - quiet
  - _self_

path: null
overwrite: false

hydra:
  help:
    template: |
      usage: closures compare DIR [overwrite=true]

      Summarises the jobs below DIR in a table, summary.csv, runs.csv and report.html.
