# A hand-written loop that prints α, started in this folder with:
#   setsid sh -c 'python -u ../plain_loop.py; echo $? > loop.exit' > loop.log 2>&1 & echo $! > loop.pid
pid_file: loop.pid
log: loop.log
exit_file: loop.exit
gpus: []
thresholds:
  alpha: 2.0
  stall: 2m
