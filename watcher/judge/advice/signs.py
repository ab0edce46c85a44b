"""How each fact shows in a run's text: its log, its traceback and its command line, all in lower case."""

from watcher.model.facts import Fact, Phase, Precision

# Between a setting and its value: `a=1`, `"a": 1`, `--a 1`, `'--a', '1'` and `a ........ 1`.
_IS = r"""['"]?(?: ?[=:,] ?| \.{2,80} | )['"]?"""


def _any(*signs: str) -> str:
    return "|".join(signs)


def _set_to(name: str, value: str) -> str:
    return rf"(?:{name}){_IS}(?:{value})(?!\w|[.,]\d)"


def _on(name: str) -> str:
    """`bf16=true`, or the flag `--bf16` with no `false` after it."""
    return rf"{_set_to(name, 'true')}|--(?:{name})(?![\w-]|{_IS}(?:false|no|0)\b)"


def _chosen(precision: str, dtype: str) -> str:
    return _any(
        _on(rf"(?<![a-z_]){precision}|{dtype}_enabled"),  # fp16=True
        rf'"{precision}": {{\s*"enabled": true',  # in DeepSpeed's config
        _set_to("mixed.precision(?: type)?", precision),  # Mixed precision type: fp16
    )


# The first that matches wins. A setting counts for more than a dtype, which may be only that of the saved weights.
PRECISIONS: tuple[tuple[Precision, str], ...] = (
    ("fp16", _chosen("fp16", "fp16")),
    ("bf16", _chosen("bf16", "bfloat16")),
    ("fp16", r"overflow! rank|gradient overflow|grad_scaler\.py|fp16/loss_scaler|\b16-mixed|using 16bit|mixed_float16"),
    ("fp16", r"loss.scale\W{1,4}\d{2}|bfloat16 = false|amp: .{0,12}checks passed"),  # loss_scale: 32768
    ("bf16", _any(rf"\bbf16-(?:mixed|true)|bfloat16(?!\w*{_IS}false)", _set_to("dtype|precision", "bf16"))),
    ("fp32", _any(_set_to(r"\bamp", "false"), _set_to("precision(?: type)?", "no|32|32-true|fp32"))),  # amp=False
    ("fp16", _any(r"torch\.float16", _set_to("dtype|precision", "float16|fp16|16"))),  # dtype: float16
    ("bf16", r"\bverl[./]|actor/pg_loss|torchtune"),  # their default
)

# The size of the training's batch, and no other: per_device_train_batch_size, or Batch size per device
_BATCH = r"(?<!eval[_ ])(?<!val_)(?<!valid_)(?<!test_)(?<!vae_)batch[_ -]size(?:[_ ]per[_ ](?:gpu|device))?"

SIGNS: dict[Fact, str] = {
    # Frameworks, by a path in a traceback, a logger's name, a metric's name, or a line that only they print.
    "axolotl": r"\baxolotl\b",
    "jax": r"\b(?:jax|jaxlib|flax)[./]\w|xlaruntimeerror",
    "keras": r"\bkeras[./]|tensorflow[./]python|s/step - ",  # 615/615 - 2s 3ms/step - loss: 0.9
    "kohya": r"kohya|sd-scripts|train_network|library/train_util|caching latents|avr_loss|in latents",
    "lightning": r"pytorch_lightning|lightning[./](?:pytorch|fabric)|v_num[=:]",
    "llamafactory": r"llama.?factory|llmtuner|dataset_info\.json",
    "megatron": r"\bmegatron/|consumed samples: ",
    "mlx": r"\bmlx[./_-]|\[metal|it/sec .{0,60}trained tokens",  # It/sec 0.8, Tokens/sec 290.1, Trained Tokens 3000
    "ray": r"(?<![\w-])ray[./:]|\(\w{1,40} pid=\d",  # (TaskRunner pid=5101) step:22
    "trainer": _any(
        r"transformers/trainer|\|trainer\.py|per_device_train_batch|train/global_step",
        r"'learning_rate': .{0,2000}'epoch'",  # {'loss': 1.9, 'learning_rate': 1e-05, 'epoch': 0.16}
    ),
    "ultralytics": r"ultralytics|gpu_mem +box|dfl_loss",  # Epoch  GPU_mem  box_loss
    "unsloth": r"unsloth",
    "verl": r"\bverl[./]|actor_rollout_ref|actor/pg_loss",
    "vllm": _any(r"\bvllm(?:[./]| server| is )", _on("use_vllm"), _set_to("name", "vllm")),
    # Tasks.
    "control": _any(
        r"rsl_rl|stable_baselines|isaac(?:gym|lab|sim)|gymnasium|mujoco|maniskill",
        r"ep_rew_mean|mean episode length|episodic_return|value_function",
    ),
    "diffusion": r"diffusers|\bunet\b.{0,200}\bvae\b|latents|step_loss=|sdxl|stable.diffusion",
    "images": r"torchvision/(?:models|transforms|datasets)|mmdet|detectron|\btimm/|imgsz|acc@1|imagenet|cifar",
    "language_model": r"causallm|llama|qwen|mistral|gemma|\bgpt|torchtune|\btrl[./]|tokens/s|token_accuracy|lm loss",
    "rollouts": r"\bgrpo|reward_std|completions?[/_](?:mean_)?length|response_length|openrlhf",
    "speech": r"\bctc\b|loss_ctc|espnet|speechbrain|wav2vec",
    "trees": r"\[lightgbm\]|(?:xgboost|lightgbm|catboost)[./]|^\[\d+\]\s+\w+(?:-[\w@-]+:|'s )",  # [26] train-auc:0.8
    # What is in use already.
    "batch_of_1": _set_to(rf"{_BATCH}|\bbatch(?==)", "1"),
    "checkpointing": _any(
        _on(r"(?:gradient|activation)[_-]checkpointing|grad-checkpoint"),
        _set_to("recompute.granularity", "full"),
        r"gradient checkpointing enabled|incompatible with gradient checkpointing|torch/utils/checkpoint\.py",
    ),
    "eval_batch_of_1": _set_to("val_batch_size", "1"),
    # But not torch's own hint: try setting PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation
    "expandable_segments": r"expandable_segments:true(?! to avoid)",
    "lora": _any(
        _set_to("lora_r(?:ank)?", r"[1-9]\d*"),
        _set_to("finetuning_type|adapter", "q?lora"),
        _on("use_lora|use_peft"),
        r"peft/(?:tuners|peft_model)|trainable%|networks\.lora|create lora|method: lora",
    ),
    "no_workers": _any(_set_to("workers", "0"), "using 0 dataloader workers"),
    "offload": _any(_on(r"offload\w{0,20}"), r"cpu_?adam|offload_(?:optimizer|param)\W{1,40}device\W{1,6}cpu"),
    "quantised": _any(
        _on("load_in_[48]bit"), _set_to("quantization_bit", "[48]"), r"bnb-4bit|bitsandbytes/(?:nn|autograd)|\bqlora\b"
    ),
    "several_ranks": _any(r"\[rank[1-9]|distributed/elastic|\bnccl\b", _set_to("world.size", r"[2-9]|\d{2,5}")),
    "vae_in_fp32": _on("no_half_vae"),
    "zero_3": _any(
        _set_to('zero_stage|zero_optimization_stage|"stage', "3"),
        r"stage3\.py|zero.?3\b|ds_z3|distributed/fsdp|full_shard|torch\.size\(\[0\]\)|invalidate trace cache",
    ),
    # Hardware.
    "ascend": r"torch_npu|\bhccl\b|\bascend\b|\bnpu (?:out|function|error)|\bacl stream",
    "metal": r"\bmps (?:backend|device)|\[metal|/opt/homebrew/|\bapple m\d",
    "no_bf16": r"\b(?:v100|p100|tesla (?:t4|p40|k80)|gtx 1\d{3}|rtx 20[678]0|titan (?:rtx|v|xp?))\b|bfloat16 = false",
    "rocm": r"\bhip (?:error|out of|gpus)|\+rocm|/opt/rocm|\brccl\b|hsa_status|rocblas|miopen|by gpu node|hiperror",
    "tpu": r"xla:tpu|libtpu|\btpu v\d|memory space hbm|backend 'tpu'",
    # Circumstances.
    "completions_cut": (
        r"(?:clipped_ratio|response_length/clip_ratio)\W{1,4}(?:1(?![\d.]*e-)|0\.9)"  # 'clipped_ratio': 1.0
    ),
    "in_optimizer": r"optim/\w+\.py in (?:_init_group|_multi_tensor|_single_tensor)|in initialize_optimizer_states",
    "in_worker": r"error in dataloader worker process",
    "sampled_nan": r"probability tensor contains",
}

# A framework or a task that says which task it is.
IMPLIED: dict[Fact, Fact] = {
    "axolotl": "language_model",
    "kohya": "diffusion",
    "llamafactory": "language_model",
    "megatron": "language_model",
    "mlx": "language_model",
    "ultralytics": "images",
    "unsloth": "language_model",
    "verl": "rollouts",
    "diffusion": "images",
    "rollouts": "language_model",
}

# By a function in the traceback. The first that matches wins, since training calls the others.
PHASES_BY_FRAME: dict[Phase, str] = {
    "saving": r" in _?(?:save|push_to_hub|upload_|create_repo|init_hf_repo)",
    "evaluating": (
        r" in (?:_?evaluat|prediction_step|_?validat(?!e_)|_?validate$|valid_|val$|run_eval|_?eval_(?!frame))"
    ),
    "generating": r" in _?generate(?:$|_and_score|_sequences|_completions)",
    "tokenising": (
        r" in (?:_map_single|_prepare_dataset|get_dataset|load_dataset|\w*tokeniz[ei](?!r)|main_process_first)"
    ),
    "training": r" in (?:training_step|train_step|forward|backward|compute_loss|train_one_epoch|update_policy|step$)",
    "loading": (
        r" in (?:from_pretrained|_?load_(?:model|state_dict|checkpoint|pretrained)|init_model|_apply$"
        r"|_prepare_deepspeed)"
    ),
}

# By one of the log's last lines.
PHASES_BY_LINE: dict[Phase, str] = {
    "saving": r"\bsaving (?:the )?(?:model|checkpoint)|writing model shards",
    "evaluating": r"running evaluation|^(?:evaluating|validating|validation|eval)\b.{0,40}\d%",  # Validation:  40%|
    "tokenising": r"examples/s|running tokenizer|tokeni[sz]ing|generating \w+ split",  # Map: 42%| 470.20 examples/s
    "loading": r"loading (?:checkpoint shards|weights|(?:the )?model)|downloading shards|\.safetensors: +\d+%",
    "training": r"\bloss\W{1,4}\d|running training|\d+/\d+ \[",  # 30/1000 [00:30<16:10
}
