# Hydra's own settings: it writes nothing but a launcher's logs. The commands' keys and defaults
# come from their settings in Python.
defaults:
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

hydra:
  output_subdir: null
  sweep:
    subdir: .
