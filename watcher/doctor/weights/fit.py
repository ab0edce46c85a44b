"""How much VRAM each way of training needs, and which of them the cards can hold.

Activations depend on the batch and are left out, so each figure is a floor: what exceeds the cards cannot fit.
"""

import math

from msgspec import Struct

from watcher.doctor.traps import Trap
from watcher.doctor.weights.folder import Weights
from watcher.model.gpu import Gpu
from watcher.support.units import size

# Bytes for each parameter. A full fine-tune holds a weight, its gradient, and AdamW's two averages.
_FULL_FP32 = 16
_FULL_BF16 = 8
_LORA = 2
_QLORA = 0.5

_HEADROOM = 1.25  # for activations and CUDA itself, in what is suggested
_CARD_SIZES = (8, 12, 16, 24, 32, 40, 48, 80, 96, 141)  # in GB as they are sold, which are close to GiB
_CLUSTER_CARD = 80
_GIB = 2**30
_USE_BF16 = 'load it in bf16 (model_init_kwargs={"dtype": "bfloat16"})'
_SHARD = "shard it over the cards with FSDP or DeepSpeed ZeRO-3"


class Room(Struct):
    """The VRAM that a job may get, whatever uses it now."""

    largest: int
    total: int
    cards: int

    def __str__(self) -> str:
        if self.cards == 1:
            return f"the GPU's {size(self.total)}"
        return f"the {size(self.total)} of {self.cards} GPUs together"


def room_of(cards: list[Gpu], devices: str | None) -> Room | None:
    """`cards` are all that CUDA_VISIBLE_DEVICES, which is `devices`, may mean. None if their size is not known."""
    parts = [part for card in cards for part in card.slices or [card]]
    sizes = sorted((part.usable_bytes or 0 for part in parts), reverse=True)[: _most_at_once(cards, devices or "")]
    if not sizes or not all(sizes):
        return None
    return Room(sizes[0], sum(sizes), len(sizes))


def _most_at_once(cards: list[Gpu], devices: str) -> int:
    if "MIG-" in devices or any(card.slices for card in cards):
        return 1  # instances do not pool their VRAM
    return len(devices.split(",")) if devices else len(cards)


def needs(weights: Weights, lora_only: bool) -> str:
    if weights.quantisation:
        return f"only LoRA can train it, and needs over {size(weights.bytes)}"
    count = weights.parameters
    lora = f"LoRA needs over {size(count * _LORA)}, and QLoRA over {size(count * _QLORA)}"
    if lora_only:
        return lora
    return f"a full fine-tune needs over {size(count * _FULL_FP32)} ({size(count * _FULL_BF16)} in bf16); {lora}"


def gpus_to_rent(weights: Weights, lora_only: bool) -> str:
    if weights.quantisation:
        return f"take {_gpu_for(weights.bytes)}"
    for_lora, for_full = _gpu_for(weights.parameters * _LORA), _gpu_for_full(weights.parameters)
    if lora_only or for_lora == for_full:
        return f"take {for_lora}"
    return f"for LoRA, take {for_lora}; for a full fine-tune, {for_full}"


def obstacle(weights: Weights, room: Room, lora_only: bool) -> Trap | None:
    loaded = weights.bytes if weights.quantisation else weights.parameters * _LORA
    if loaded > room.total:
        return _weights_too_large(weights, loaded, room)
    if not lora_only and not weights.quantisation and (trap := _full_too_large(weights, room)):
        return trap
    if loaded > room.largest:
        return Trap("warning", f"its weights, {size(loaded)}, fit no one of the GPUs", _SHARD)
    return None


def if_tight(weights: Weights, room: Room, lora_only: bool) -> str | None:
    """Advice for what fits with less than the usual room to spare."""
    if weights.quantisation:
        need, way = weights.bytes, f"take {_gpu_for(weights.bytes)}"
    elif lora_only:
        need, way = weights.parameters * _LORA, _lighter_way(weights.parameters, room)
    else:
        need, way = weights.parameters * _FULL_FP32, f"{_lighter_way(weights.parameters, room)}, or {_USE_BF16}"
    if need * _HEADROOM <= room.largest:
        return None
    return f"that leaves little for activations; if it runs out of memory, {way}"


def _weights_too_large(weights: Weights, loaded: int, room: Room) -> Trap:
    fix = f"for LoRA, take {_gpu_for(loaded)}"
    summary = f"its weights {_cannot(weights)} fit {room}: they take {size(loaded)}"
    if not weights.quantisation:
        summary += " in 16 bits"
        fix = f"{_lighter_way(weights.parameters, room)}; {fix}"
    return Trap("warning" if weights.is_estimate else "critical", summary, fix)


def _full_too_large(weights: Weights, room: Room) -> Trap | None:
    in_fp32, in_bf16 = weights.parameters * _FULL_FP32, weights.parameters * _FULL_BF16
    lighter = _lighter_way(weights.parameters, room)
    if in_bf16 > room.total:
        summary = (
            f"a full fine-tune with AdamW {_cannot(weights)} fit {room}: even in bf16 it needs over {size(in_bf16)}"
        )
        return Trap("warning", summary, f"{lighter}; for a full fine-tune, take {_gpu_for_full(weights.parameters)}")
    if in_fp32 > room.total:
        summary = f"a full fine-tune in fp32, TRL's default, needs over {size(in_fp32)}, which is more than {room}"
        in_half = _USE_BF16 if in_bf16 <= room.largest else f"{_USE_BF16} and {_SHARD}"
        return Trap("warning", summary, f"{lighter}, or {in_half}, or take {_gpu_for(in_fp32)}")
    if in_fp32 > room.largest:
        summary = f"a full fine-tune in fp32 needs over {size(in_fp32)}, which is more than any one of the GPUs has"
        return Trap("warning", summary, f"{lighter}, or {_SHARD}")
    return None


def _lighter_way(parameters: int, room: Room) -> str:
    """The least loss of precision that leaves room to train."""
    ways = (("LoRA in bf16", parameters * _LORA), ("QLoRA, which is LoRA in 4 bits", parameters * _QLORA))
    for capacity, how in ((room.largest, ""), (room.total, ", split over the cards")):
        for way, need in ways:
            if need * _HEADROOM <= capacity:
                return f"use {way}{how} (over {size(need)})"
    return f"even QLoRA needs {_gpu_for(parameters * _QLORA)}"


def _cannot(weights: Weights) -> str:
    return "will probably not" if weights.is_estimate else "cannot"


def _gpu_for_full(parameters: int) -> str:
    in_fp32, in_bf16 = _gpu_for(parameters * _FULL_FP32), _gpu_for(parameters * _FULL_BF16)
    return in_fp32 if in_fp32 == in_bf16 else f"{in_bf16} in bf16, or {in_fp32} in fp32"


def _gpu_for(need: float) -> str:
    wanted = need * _HEADROOM / _GIB
    if card := next((card for card in _CARD_SIZES if card >= wanted), None):
        return f"a GPU of {card} GB"
    return f"{math.ceil(wanted / _CLUSTER_CARD):,} GPUs of {_CLUSTER_CARD} GB"
