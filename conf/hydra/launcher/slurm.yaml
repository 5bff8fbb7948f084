# One Slurm job for each point: mcbench run -m ... hydra/launcher=slurm
defaults:
  - submitit_slurm

name: mcbench
gpus_per_node: ${gpus} # 1, or none with device=cpu
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
# A job that runs out of time is queued again, and goes on from its checkpoint.
max_num_timeout: 100
additional_parameters:
  requeue: true
