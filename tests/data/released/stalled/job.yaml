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
  stall: 2s
