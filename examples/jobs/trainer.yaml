# A Hugging Face Trainer run, started in this folder with:
#   setsid python -u ../trainer_run.py > trainer.log 2>&1 & echo $! > trainer.pid
pid_file: trainer.pid
log: trainer.log
expect: out/model.safetensors
thresholds:
  metrics:
    grad_norm: {above: 100, after: 50}
