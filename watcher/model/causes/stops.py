"""Stopped on purpose: by a scheduler, or with Ctrl-C.

Each of a scheduler's lines may say CANCELLED, so the plain cancellation comes after the others.
"""

from watcher.model.causes import Cause, Depth, Tip
from watcher.model.causes.common import IF_NOT_MEANT, RESUME

CAUSES = (
    Cause(
        "time_limit",
        "it reached its time limit",
        fragments=(
            "due to time limit",
            "term_runlimit",
            "job killed: walltime",
            "state: timeout",
            "job exceeded wallclock limit",
        ),
        advice=(
            Tip(
                "no step was seen, so it may have hung at the start, as TRL does when evaluation has no eval_dataset",
                when="rented",
                unless="trained",
            ),
            Tip("{time_to_ask}", when="time_to_ask"),
            Tip("ask for more time", unless=("time_to_ask", "advised")),
            *RESUME,
        ),
        examples=("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***",),
        look_alikes=("time limit: 4:00:00",),
        alone="fatal",
        depth=Depth.OUTSIDE,
        general=True,
    ),
    Cause(
        "preempted",
        "it was preempted",
        fragments=("due to preemption", "due to job requeue", "term_preempt", "state: preempted"),
        advice=(*RESUME, Tip("have it requeued (--requeue in Slurm), and save often", unless="advised")),
        examples=("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO PREEMPTION ***",),
        look_alikes=("PreemptMode=REQUEUE",),
        alone="fatal",
        depth=Depth.OUTSIDE,
        general=True,
    ),
    Cause(
        "evicted",
        "it was evicted from its node",
        fragments=("the node was low on resource",),
        advice=(*RESUME, Tip("request all the RAM and disk space that it uses", unless="advised")),
        examples=("The node was low on resource: ephemeral-storage.",),
        look_alikes=("evicted 12 blocks from the cache",),
        depth=Depth.OUTSIDE,
        general=True,
    ),
    Cause(
        "node_failure",
        "its node failed",
        fragments=("due to node failure", "srun: error: node failure", "state: node_fail"),
        advice=(Tip("submit it again, with that node excluded", unless="advised"), *RESUME),
        examples=("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO NODE FAILURE ***",),
        look_alikes=("--mail-type=NODE_FAIL",),
        alone="fatal",
        depth=Depth.OUTSIDE,
        general=True,
    ),
    Cause(
        "cancelled",
        "it was cancelled",
        fragments=("*** job … cancelled at", "*** step … cancelled at", "term_owner", "state: cancelled"),
        advice=IF_NOT_MEANT,
        examples=("slurmstepd-n1: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 ***",),
        look_alikes=("error: *** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TASK FAILURE ***",),
        unless=("due to task failure",),
        alone="fatal",
        depth=Depth.OUTSIDE,
        general=True,
    ),
    Cause(
        "interrupted",
        "it was interrupted with Ctrl-C",
        fragments=("detected keyboardinterrupt",),
        advice=IF_NOT_MEANT,
        examples=("UserWarning: Detected KeyboardInterrupt, attempting graceful shutdown...",),
        look_alikes=("Detected 2 GPUs",),
        alone="fatal",
        signal="SIGINT",
    ),
    Cause(
        "interrupted",
        "it was interrupted with Ctrl-C",
        fragments=("keyboardinterrupt", "got signal: 2\n", "received 2 death signal", "signals.sigint death"),
        advice=IF_NOT_MEANT,
        examples=("KeyboardInterrupt",),
        look_alikes=("except KeyboardInterrupt:",),
        unless=("except ",),
        alone="hint",
        signal="SIGINT",
        general=True,
        misleads=True,
    ),
)
