"""A checkpoint that is damaged, is missing, or does not fit."""

from watcher.model.causes import Cause, Tip

_DAMAGED = (
    "the file is cut short or damaged: if it was downloaded, delete it and fetch it again",
    "if a run saved it, use the checkpoint before it",
)

CAUSES = (
    Cause(
        "checkpoint",
        "there is no checkpoint to resume from",
        fragments=(
            "find a valid checkpoint",
            "no valid checkpoint found",
            "checkpoint…not found",
            "checkpoint…does not exist",
            "unsuccessful tensorslicereader",
            "nothing to resume",
            "no such file…trainer_state.json",
        ),
        advice=(
            "give the path of a whole checkpoint, or turn resuming off for a first run",
            "a checkpoint that holds only the weights (save_only_model) cannot be resumed: load it as the model",
        ),
        examples=("ValueError: No valid checkpoint found in output directory (out)",),
        look_alikes=("No checkpoint found. Initializing model from scratch",),
    ),
    Cause(
        "checkpoint",
        "a checkpoint is damaged",
        fragments=(
            "pytorchstreamreader failed",
            "failed finding central directory",
            "error while deserializing header",
            "invalid load key",
        ),
        advice=_DAMAGED,
        examples=("RuntimeError: PytorchStreamReader failed reading zip archive: failed finding central directory",),
        look_alikes=("No checkpoint found. Initializing model from scratch",),
        general=True,
    ),
    Cause(
        "checkpoint",
        "torch refuses to unpickle a checkpoint",
        fragments=("weights only load failed",),
        advice=(
            "since torch 2.6, torch.load takes only tensors: upgrade the library that loads it, "
            "or pass weights_only=False if you trust the file",
        ),
        examples=("_pickle.UnpicklingError: Weights only load failed.",),
        look_alikes=("weights_only=True",),
        misleads=True,
    ),
    Cause(
        "checkpoint",
        "the checkpoint was saved with another number of ranks",
        fragments=("adjustment of zero's optimizer state partitioning", "zeroruntimeexception…world size"),
        advice=("resume on as many GPUs as saved it, or convert it to a universal checkpoint",),
        examples=("ZeRORuntimeException: The checkpoint being loaded used a DP world size of 8",),
        look_alikes=("world size: 8",),
    ),
    Cause(
        "checkpoint",
        "a checkpoint does not fit the model",
        fragments=("in loading state_dict", "size mismatch for", "loaded state dict"),
        advice=(
            Tip(
                "a shape of [0] means that ZeRO-3 or FSDP saved one shard: gather the weights when saving",
                when="zero_3",
            ),
            "build the model as it was when saved: the same config, and number of classes or tokens",
            Tip("give the adapter the same rank and base model", when="lora"),
        ),
        examples=("RuntimeError: Error(s) in loading state_dict for Net:",),
        look_alikes=("Some weights were not initialized from the model checkpoint",),
    ),
    Cause(
        "checkpoint",
        "a checkpoint cannot be read",
        fragments=("eoferror", "unpicklingerror"),
        advice=_DAMAGED,
        examples=("torch/serialization.py in load\nEOFError: Ran out of input",),
        look_alikes=("EOFError: EOF when reading a line",),
        within=("torch/serialization",),
    ),
)
