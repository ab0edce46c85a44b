name: sft
notify:
  run:
  - sh
  - -c
  - test ! -e outage && cat >> inbox.jsonl
  type: command
slurm: 4821
