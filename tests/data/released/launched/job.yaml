# Written by `watcher launch`.
name: sft
pid: 4242
log: /home/ada/sft/train.log
exit_file: /home/ada/sft/sft-20261225-134917.exit
launched: true
gpus: []
notify:
  type: command
  run:
  - sh
  - -c
  - test ! -e outage && cat >> inbox.jsonl

# env_file: .env                                       # where ${VARIABLES} come from under cron
# expect: out/model.safetensors                        # what the run must have saved by its end
# thresholds: {alpha: 2.0, vram: 95%, stall: 15m}
