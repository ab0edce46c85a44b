# All your Slurm jobs called sft, followed as one run (a chain). For a single job, write `slurm: 4821` instead.
slurm_name: sft
expect: out/model.safetensors
status_every: 12h
