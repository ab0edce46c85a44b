name: kinebot-sft
pid: 12345
log: [train.log, "logs/*.err"]
tracker: auto
exit_file: train.exit
expect: [out/model.safetensors, hf://me/model]
deadline: 4h
gpus: [0]
disks: [out/]
thresholds:
  alpha: 2.0
  vram: 95%
  stall: 15m
  startup: 30m
  temperature: 87
  disk_free: 2GB
  ram: 95%
  metrics:
    grad_norm: {above: 100}
    reward: {below: 0.2, after: 200}
names: {loss: lm_loss, alpha: gate}
patterns: {finished: 'all done', failed: 'FATAL'}
mute: [vram]
notify:
  - json://127.0.0.1/a
  - {url: "json://127.0.0.1/b", min_severity: critical}
  - {type: command, run: [./page-me.sh]}
remind: 4h
status_every: off
heartbeat: http://127.0.0.1/ping
chart: [reward, kl]
quickchart: http://localhost:3400
template: my_report.j2
launched: off
log_start: 0
