"""Common mistakes in a model or its inputs. They share the cause `exception`, and each has advice of its own."""

from watcher.model.causes import Cause, Tip

CAUSES = (
    Cause(
        "exception",
        "",
        fragments=(
            "does not require grad and does not have a grad_fn",
            "no inf checks were recorded",
            "optimizer got an empty parameter list",
        ),
        advice=(
            Tip(
                "with gradient checkpointing on a frozen base, call model.enable_input_require_grads(), "
                "or set use_reentrant=False",
                when="language_model",
            ),
            "see that some weights are trainable, and that the loss is not detached or computed under no_grad",
        ),
        examples=("RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn",),
        look_alikes=("requires_grad=True",),
    ),
    Cause(
        "exception",
        "",
        fragments=(
            "to be on the same device",
            "should be the same…cuda",
            "is on cpu, different from",
            "placeholder storage has not been allocated",
            "indices should be either on cpu",
            "on the same device as",
        ),
        advice=(
            Tip(
                'with device_map="auto" the model is spread over GPUs: show the job only one, or start a rank for each',
                when="language_model",
                unless="metal",
            ),
            "move the model, the batch and any new tensor to the same device",
        ),
        examples=("RuntimeError: Expected all tensors to be on the same device, but found at least two devices",),
        look_alikes=("device: cuda:0",),
    ),
    Cause(
        "exception",
        "",
        fragments=(
            "expected scalar type",
            "have the same dtype",
            "to have the same type as",
            "expected dtype",
            "unsupported scalartype",
            "must have the same scalar type",
            "support tensor of type",
            "found dtype",
            "only support fp16 and bf16",
            "not implemented for 'half'",
            "not implemented for 'bfloat16'",
            "input type…should be the same",
        ),
        advice=(
            "the dtypes differ, or the device lacks one: load the model in the precision that it trains in, "
            "and cast the inputs to match",
        ),
        examples=("RuntimeError: expected scalar type Half but found Float",),
        look_alikes=("dtype: float32",),
    ),
    Cause(
        "exception",
        "",
        fragments=("index out of range in self", "target…is out of bounds"),
        advice=(
            "check token ids, positions and labels against the sizes of the embeddings and the head; "
            "resize the embeddings after adding tokens",
        ),
        examples=("IndexError: index out of range in self",),
        look_alikes=("IndexError: list index out of range",),
    ),
    Cause(
        "exception",
        "",
        fragments=("expected more than 1 value per channel",),
        advice=("batch normalisation got a batch of one: set drop_last=True, or use a larger batch",),
        examples=("ValueError: Expected more than 1 value per channel when training",),
        look_alikes=("channels: 3",),
    ),
    Cause(
        "exception",
        "",
        fragments=(
            "shapes cannot be multiplied",
            "must match the size of tensor",
            "is invalid for input of size",
            "to match target batch_size",
            "sizes of tensors must match",
            "incompatible shapes",
        ),
        advice=(
            "compare the shapes that the error names with the model's config and the batch",
            Tip(
                "it ran until now, so look for an odd batch: the last one, or an overlong sample", when="may_have_saved"
            ),
            Tip(
                "if {library} chose those shapes itself, try the release that the model was made for",
                when=("library", "language_model"),
            ),
        ),
        examples=("RuntimeError: mat1 and mat2 shapes cannot be multiplied (32x15 and 16x32)",),
        look_alikes=("shape: (32, 15)",),
    ),
    Cause(
        "exception",
        "",
        fragments=("recomputed values for the following tensors", "different number of tensors was saved"),
        advice=("set use_reentrant=True for gradient checkpointing (gradient_checkpointing_kwargs), or turn it off",),
        examples=("CheckpointError: Recomputed values for the following tensors have different metadata",),
        look_alikes=("recompute_granularity: full",),
        misleads=True,
    ),
    Cause(
        "exception",
        "",
        fragments=("'weight' must be 2-d", "still have inflight params"),
        advice=(
            "a sharded weight was used outside its wrapper: call the wrapped model, "
            "and prepare every model with ZeRO-3 or FSDP",
            "or use ZeRO-2",
        ),
        examples=("RuntimeError: 'weight' must be 2-D",),
        look_alikes=("weight: 2-D",),
    ),
    Cause(
        "exception",
        "",
        fragments=("cannot flatten integer dtype", "must flatten tensors with uniform dtype"),
        advice=(
            "FSDP needs one floating dtype for all weights: load the model and its adapters in the same one",
            "a quantised model must be in 4 bits, with bnb_4bit_quant_storage set to that dtype; 8 bits cannot "
            "be sharded",
        ),
        examples=("ValueError: Cannot flatten integer dtype tensors",),
        look_alikes=("flatten_parameters=True",),
    ),
    Cause(
        "exception",
        "",
        fragments=("cannot copy out of meta tensor", "cannot be called on meta tensors"),
        advice=(
            'some weights were never loaded: load the model without device_map="auto" or offloading, and see '
            "that the checkpoint has them all",
        ),
        examples=("NotImplementedError: Cannot copy out of meta tensor; no data!",),
        look_alikes=("meta-llama/Llama-3",),
        misleads=True,
    ),
    Cause(
        "exception",
        "",
        fragments=("can't pickle", "cannot pickle", "can't get local object"),
        advice=(
            "what goes to another process or into a checkpoint must be defined at the top of a module, and "
            "hold no open file or lock",
            Tip("if the data loader sent it, use no workers (num_workers=0)", unless=("no_workers", "saving")),
        ),
        examples=("AttributeError: Can't pickle local object 'main.<locals>.collate'",),
        look_alikes=("pickle protocol 4",),
    ),
    Cause(
        "exception",
        "",
        fragments=("emptylogits", "logits are empty"),
        advice=(
            "Unsloth keeps no logits: set UNSLOTH_RETURN_LOGITS=1 before it is imported, or evaluate without "
            "compute_metrics",
        ),
        examples=("TypeError: Unsupported types (<class 'unsloth.models._utils.EmptyLogits'>)",),
        look_alikes=("logits: 4096",),
        misleads=True,
    ),
    Cause(
        "exception",
        "",
        fragments=("no dot product attention backend",),
        advice=("install releases of flash-attn and cuDNN that this Transformer Engine supports",),
        examples=("ValueError: No dot product attention backend is available for the provided inputs.",),
        look_alikes=("attention backend: flash",),
    ),
    Cause(
        "exception",
        "",
        fragments=("expandable segments are not compatible",),
        advice=("take expandable_segments out of PYTORCH_CUDA_ALLOC_CONF: vLLM's memory pool cannot work with it",),
        examples=("AssertionError: Expandable segments are not compatible with memory pool.",),
        look_alikes=("expandable_segments:True",),
    ),
    Cause(
        "exception",
        "",
        fragments=("cannot perform fine-tuning on purely quantized",),
        advice=("add LoRA adapters, or load the model without quantisation",),
        examples=("ValueError: You cannot perform fine-tuning on purely quantized models.",),
        look_alikes=("quantized to 4 bits",),
    ),
    Cause(
        "exception",
        "",
        fragments=("some tensors share memory", "save a non contiguous tensor"),
        advice=("safetensors cannot save these weights as they are: use save_model, or safe_serialization=False",),
        examples=("RuntimeError: Some tensors share memory, this will lead to duplicate memory on disk",),
        look_alikes=("shared memory: 8 GB",),
    ),
    Cause(
        "exception",
        "",
        fragments=("is not json serializable",),
        advice=(
            "a logged value or a setting is not a plain number: convert it with .item() or float()",
            Tip("if the trainer logged it itself, upgrade {library}", when="library"),
        ),
        examples=("TypeError: Object of type Tensor is not JSON serializable",),
        look_alikes=("serializing to JSON",),
    ),
    Cause(
        "exception",
        "",
        fragments=("modified by an inplace operation", "backward through the graph a second time"),
        advice=(
            "detach what is kept from one step to the next, and change no tensor in place; "
            "torch.autograd.set_detect_anomaly(True) finds it",
        ),
        examples=("RuntimeError: Trying to backward through the graph a second time",),
        look_alikes=("inplace=True",),
        misleads=True,
    ),
    Cause(
        "exception",
        "",
        fragments=("torch._dynamo.exc", "torch._inductor.exc", "backendcompilerfailed"),
        advice=(
            "turn compilation off (TORCHDYNAMO_DISABLE=1) to see whether it trains without, "
            "and match triton's release to torch's",
        ),
        examples=("torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:",),
        look_alikes=("torch._dynamo hit config.cache_size_limit",),
        misleads=True,
    ),
)
