_GROUPS = (
    b"traceback (most recent|error:|exception:",
    # An accelerator's memory.
    b"out of memory|out_of_memory|out_of_device|out_of_resources|outofmemory|out of device memory|memoryallocation",
    b"memory_allocation|_alloc_failed|cuda runtime error|oom when allocating|resource_exhausted|resourceexhausted",
    b"exceeded hbm|[metal|invalid buffer size",
    # RAM and the disk.
    b"exceeded memory limit",
    b"oom_kill|oom-kill|memlimit|exceeded job memory|defaultcpuallocator|cannot allocate memory|arraymemoryerror",
    b"bad_alloc|low on memory|unable to allocate|paging file|bus error|insufficient shared|out of shared|</torch_",
    b"no space left|quota exceeded|not enough disk space",
    # Schedulers and signals.
    b"due to time limit|due to preemption|due to job requeue|due to node failure|term_runlimit|term_preempt|term_owner",
    b"state: timeout|state: preempted|state: node_fail|state: cancelled|cancelled at|exceeded wallclock"
    b"|keyboardinterrupt",
    b"sigsegv|sighup|sigterm|sigint|sigkill|killed|hangup  |termination signal|terminated|terminating|terminate called",
    b"got signal|death signal|caught signal|by signal|received signal",
    # Native code.
    b"sigbus|segmentation fault|illegal instruction|core dumped|aborted|check fail|non-ok-status|assertion `",
    b"free(): |double free|malloc(): |corrupted size|corrupted double",
    # Devices.
    b"device-side assert|srcselectdimsize|t < n_classes|uncorrectable|off the bus|peer gpu memory|bit ecc| at line ",
    b"cuda error|cudaerror",
    b"by gpu node|hsa_status_error|hip error|hiperror|miopenstatus|blas_status_|rocblas error|command buffer ex",
    # A trainer that gives up.
    b"already at minimum|minimum loss scale|steps are invalid|trainer to stop|too high, stop|no data found. please",
    b"stopping training|stopping the training|stop training|training stopped|aborting training|abort training",
    b", aborting|. aborting|, exiting|. exiting|! exiting|nan, exit|giving up|quitting",
    b", stopping|. stopping|! stopping|stopping due|stopping early|stopped due",
    b"diverged|, break|. break|! break|exit training|exiting training",
    b"ending training|training halted|halting training|early stopping: |, exit.|stopped (degenerate",
    # Commands, launchers and ranks.
    b"can't open file|command not found|execve():|failed to run|could not override|flags parsing error",
    b"exitcode:|exit code|return code|due to task failure|non-zero exit status|processexitedexception|sys.excepthook",
    b"operation timeout|watchdog got stuck|entire process down|timed out waiting|dump signal|childfailederror",
    b"heartbeat timeout|sending heartbeats",
    b"no solution found when|no matching distribution",
)

CUES = b"|".join(_GROUPS).split(b"|")
