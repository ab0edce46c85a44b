disks:
- .
log: /home/ada/sft/train.log
name: sft
notify:
  run:
  - sh
  - -c
  - test ! -e outage && cat >> inbox.jsonl
  type: command
pid: 4242
thresholds:
  disk_free: 900000GB
  metrics:
    grad_norm:
      above: 100
