# In a container with no cron. Its command, with the target's URL in WATCHER_NOTIFY:
#   sh -c 'python -u train.py > train.log 2>&1 & echo $! > train.pid; watcher watch container.yaml --until-done'
pid_file: train.pid
log: train.log
disks: [/dev/shm, .]
thresholds:
  disk_free: 50MB
