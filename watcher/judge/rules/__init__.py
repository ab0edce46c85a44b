"""Every rule. Each is defined once, in one of these modules, with its id and its traits."""

from watcher.judge.rules import (
    blindness,
    deadlines,
    divergence,
    gpus,
    host,
    learning,
    limits,
    liveness,
    nans,
    outputs,
    plateaus,
    slowness,
    stalls,
)

# Among alerts of one severity, the earlier rule's leads the message.
RULES = (
    blindness.config,
    nans.nan,
    liveness.alive,
    liveness.error,
    gpus.gpu,
    limits.alpha,
    outputs.expect,
    stalls.stall,
    divergence.diverged,
    learning.not_learning,
    limits.metric,
    deadlines.deadline,
    gpus.vram,
    host.leak,
    gpus.leftover,
    gpus.cpu_only,
    gpus.temperature,
    host.disk,
    host.ram,
    blindness.blind,
    plateaus.overfit,
    plateaus.flat,
    slowness.slow,
)
RULE_IDS = tuple(rule.id for rule in RULES)
