"""Every reason that is known for a training job to die.

Where several entries match an error, the first one wins, so the more exact ones come first, here and in each family.
The tests run each entry's examples and look-alikes.
"""

from watcher.model.causes import (
    arguments,
    checkpoints,
    datasets,
    devices,
    disk,
    distributed,
    files,
    hub,
    leftovers,
    memory,
    models,
    numerical,
    other_accelerators,
    packages,
    signals,
    stops,
    workers,
)

CAUSES = (
    *memory.CAUSES,
    *stops.CAUSES,  # before the errors that a job raises as it is stopped
    *workers.CAUSES,  # a full /dev/shm also says "No space left on device"
    *disk.CAUSES,
    *signals.CAUSES,
    *devices.CAUSES,
    *other_accelerators.CAUSES,
    *numerical.CAUSES,
    *hub.CAUSES,
    *packages.CAUSES,
    *checkpoints.CAUSES,
    *datasets.CAUSES,
    *files.CAUSES,  # the least exact way to say that something could not be loaded
    *arguments.CAUSES,
    *distributed.CAUSES,
    *models.CAUSES,
    *leftovers.CAUSES,
)
