"""Words that make a line worth matching against the catalogue, so that a healthy check need not load that.

Each fragment of a cause that can stand outside a traceback holds one of them, which a test checks. They are written as
they look in a line's shape: in lower case, and without digits.
"""

_ANY_ERROR = b"traceback (most recent|error:|exception:"
_MEMORY = (
    b"out of memory|out_of_memory|out_of_device|out_of_resources|outofmemory|out of device memory|memoryallocation"
    b"|memory_allocation|_alloc_failed"
    b"|cuda runtime error|oom when allocating|resource_exhausted|resourceexhausted|exceeded hbm|[metal"
    b"|invalid buffer size"
    b"|oom_kill|oom-kill|oomkilled|memlimit|exceeded job memory|defaultcpuallocator|cannot allocate memory"
    b"|arraymemoryerror|bad_alloc|low on memory|unable to allocate|paging file"
)
_STOPS = (
    b"due to time limit|due to preemption|due to job requeue|due to node failure|term_runlimit|term_preempt"
    b"|term_owner|state: timeout|state: preempted|state: node_fail|state: cancelled|cancelled at|keyboardinterrupt"
)
_STORAGE = b"bus error|insufficient shared|out of shared|</torch_|no space left|quota exceeded|not enough disk space"
_SIGNALS = (
    b"segmentation fault|illegal instruction|exitcode:|return code|sigsegv|sighup|sigterm|sigint|sigkill|killed"
    b"|got signal|death signal|caught signal|by signal|received signal|termination signal|hangup  |terminated"
)
_DEVICES = (
    b"device-side assert|srcselectdimsize|t < n_classes|uncorrectable|off the bus|peer gpu memory|by gpu node|bit ecc"
    b"|hsa_status_error|hip error|hiperror|miopenstatus|blas_status_|rocblas error|command buffer ex"
)
_NUMERICAL = (
    b"already at minimum|minimum loss scale|steps are invalid|trainer to stop|stopping training|stopping the training"
    b"|stop training|terminating|terminate called|training stopped|aborted|aborting training|abort training"
    b"|, aborting|. aborting"
    b"|, exiting|. exiting|! exiting|nan, stop|nan. stop|nan, exit|detected, stop|detected. stop"
)
_DATA = b"no data found. please"
_COMMANDS = b"can't open file|command not found|execve():|failed to run|could not override|flags parsing error"
_RANKS = (
    b"operation timeout|watchdog got stuck|entire process down|timed out waiting|dump signal|childfailederror"
    b"|exit code"
    b"|due to task failure|non-zero exit status|processexitedexception|sys.excepthook"
)

CUES = b"|".join(
    (_ANY_ERROR, _MEMORY, _STOPS, _STORAGE, _SIGNALS, _DEVICES, _NUMERICAL, _DATA, _COMMANDS, _RANKS)
).split(b"|")
