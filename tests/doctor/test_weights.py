import json
import math

import pytest

from watcher.doctor import files
from watcher.model.gpu import Gpu

GIB = 2**30
WIDTHS = {"F32": 4, "BF16": 2, "I32": 4}
LLAMA_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
}


def sparse(path, start, size):
    """It takes no room on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(start)
        file.truncate(int(size))


def safetensors(path, billions, dtype="BF16", cut=0):
    shape = [int(billions * 1000), 10**6]
    size = math.prod(shape) * WIDTHS[dtype]
    header = {"__metadata__": {"format": "pt"}, "w": {"dtype": dtype, "shape": shape, "data_offsets": [0, size]}}
    text = json.dumps(header).encode()
    sparse(path, len(text).to_bytes(8, "little") + text, 8 + len(text) + size - cut)


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def sharded(folder):
    names = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    for name in names:
        safetensors(folder / name, 4)
    write(folder / "config.json", LLAMA_8B)
    index = {"metadata": {"total_size": 16 * 10**9}, "weight_map": dict(zip("ab", names, strict=True))}
    write(folder / "model.safetensors.index.json", index)
    return [folder / name for name in names]


def examine(path, *sizes):
    cards = [Gpu(index, total_bytes=size * GIB) for index, size in enumerate(sizes)]
    found = list(files.examine([str(path)], cards, None))
    assert all(finding.fix for finding in found if finding.severity != "ok")
    return [(finding.severity, f"{finding.summary} → {finding.fix}") for finding in found]


@pytest.mark.parametrize(
    ("billions", "dtype", "cards", "severity", "words"),
    [
        (1, "BF16", [24], "ok", ["1.0B parameters in 1.9 GiB", "over 14.9 GiB", "the GPU's 24.0 GiB → None"]),
        (2, "BF16", [24], "warning", ["in fp32", "use LoRA", "load it in bf16", "a GPU of 40 GB"]),
        (8, "BF16", [24], "warning", ["AdamW cannot fit", "59.6 GiB", "use LoRA", "80 GB in bf16, or 2 GPUs of 80 GB"]),
        (1.5, "BF16", [24], "ok", ["little for activations", "use LoRA", "load it in bf16"]),
        (1, "I32", [], "ok", ["take a GPU of 8 GB"]),
        (8, "F32", [24], "warning", ["29.8 GiB", "AdamW cannot fit", "use LoRA"]),
        (14, "BF16", [24], "critical", ["weights cannot fit", "use QLoRA", "a GPU of 40 GB"]),
        (70, "BF16", [24], "critical", ["even QLoRA needs a GPU of 48 GB"]),
        (8, "BF16", [80, 80], "warning", ["any one of the GPUs", "FSDP"]),
        (14, "BF16", [24, 24], "warning", ["48.0 GiB of 2 GPUs together", "use QLoRA"]),
        (8, "BF16", [], "ok", ["for LoRA, take a GPU of 24 GB; for a full fine-tune, a GPU of 80 GB in bf16"]),
        (1, "I32", [24], "ok", ["3.7 GiB of quantised weights", "only LoRA"]),
        (9, "I32", [24], "critical", ["weights cannot fit", "a GPU of 48 GB"]),
        (9, "I32", [24, 24], "warning", ["fit no one of the GPUs"]),
    ],
)
def test_what_fits(tmp_path, billions, dtype, cards, severity, words):
    safetensors(tmp_path / "model.safetensors", billions, dtype)
    [(found, text)] = examine(tmp_path, *cards)
    assert (found, [each for each in words if each not in text]) == (severity, [])


def test_copies_and_a_trainers_state_count_for_nothing(tmp_path):
    first, _ = sharded(tmp_path)
    for name in ("consolidated.safetensors", "model-00001-of-00003.safetensors", "original/model.safetensors"):
        safetensors(tmp_path / name, 5)
    for name in ("pytorch_model.bin", "optimizer.pt", "training_args.bin"):
        sparse(tmp_path / name, b"\x80", 10**10)
    for path in (tmp_path, first):
        [(_, text)] = examine(path)
        assert "8.0B parameters in 14.9 GiB" in text


@pytest.mark.parametrize(
    ("start", "config", "words"),
    [(b"\x80ctorch\nHalfStorage\n", {}, "4.0B"), (b"\x80", {"torch_dtype": "float16"}, "4.0B"), (b"\x80", {}, "2.0B")],
)
def test_pickles_go_by_their_size(tmp_path, start, config, words):
    write(tmp_path / "config.json", config)
    for number in (1, 2):
        sparse(tmp_path / f"pytorch_model-0000{number}-of-00002.bin", start, 4 * 10**9)
    [(_, text)] = examine(tmp_path)
    assert f"{words} parameters" in text


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: (path.unlink(), path.with_name("model.safetensors.index.json").unlink()), "is missing"),
        (lambda path: safetensors(path, 4, cut=1), "is cut off"),
        (lambda path: path.write_text("<html>Not found</html>"), "is damaged"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\nsize 8000000000\n"), "is a Git LFS"),
    ],
)
def test_an_incomplete_model_is_still_measured(tmp_path, damage, words):
    damage(sharded(tmp_path)[1])
    fault, size = examine(tmp_path)
    assert (fault[0], f"model-00002-of-00002.safetensors {words}" in fault[1]) == ("critical", True)
    assert "8.0B parameters" in size[1]


def test_a_config_alone_gives_an_estimate_and_no_certainty(tmp_path):
    write(tmp_path / "config.json", LLAMA_8B)
    note, (severity, text) = examine(tmp_path, 12)
    assert "holds no weights" in note[1]
    assert (severity, "about 8.0B parameters" in text, "cannot" in text) == ("warning", True, False)


def test_a_config_with_only_its_widths(tmp_path):
    write(tmp_path / "config.json", {key: value for key, value in LLAMA_8B.items() if key != "rms_norm_eps"})
    assert "about 8.0B parameters" in examine(tmp_path)[1][1]


def test_a_damaged_file_goes_by_its_size_when_nothing_else_tells(tmp_path):
    write(tmp_path / "config.json", {"torch_dtype": "bfloat16"})
    sparse(tmp_path / "model.safetensors", b"", 140 * 10**9)
    fault, (_, text) = examine(tmp_path, 24)
    assert ("is damaged" in fault[1], "about 70.0B parameters" in text, "not fit" in text) == (True, True, True)


def test_an_adapter_is_judged_by_its_base_in_the_hubs_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    write(tmp_path / "lora/adapter_config.json", {"base_model_name_or_path": "me/base"})
    safetensors(tmp_path / "lora/adapter_model.safetensors", 0.01)
    assert examine(tmp_path / "lora", 24)[0][0] == "unknown"

    cached = tmp_path / "hub/models--me--base"
    safetensors(cached / "blobs/0a1b", 8)
    for folder in ("refs", "snapshots/c0ffee"):
        (cached / folder).mkdir(parents=True)
    (cached / "refs/main").write_text("c0ffee")
    (cached / "snapshots/c0ffee/model.safetensors").symlink_to("../../blobs/0a1b")
    [(severity, text)] = examine(tmp_path / "lora", 24)
    assert (severity, "an adapter for me/base: 8.0B parameters" in text) == ("ok", True)
    assert examine(tmp_path / "lora", 12)[0][0] == "critical"
    assert "8.0B" in examine(cached)[0][1]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("train.bin", "tokens", "no weights"),
        ("checkpoint-20/config.json", "{}", "such as checkpoint-20"),
        ("config.json", "{", "not a JSON object"),
        ("config.json", '{"hidden_size": "wide", "text_config": 1}', "no weights"),
    ],
)
def test_what_is_no_model_is_unknown(tmp_path, name, text, words):
    sparse(tmp_path / name, text.encode(), len(text))
    [(severity, found)] = examine(tmp_path, 24)
    assert (severity, words in found) == ("unknown", True)


SMALL, LARGE = "gpu\nmemory 12000 0\n", "gpu\nmemory 81000 70000\n"
DIVIDED = "gpu\nmemory 81000 0\nmig 1\nslice\nuuid MIG-a\nmemory 10000 0\nslice\nuuid MIG-b\nmemory 10000 0\n"


@pytest.mark.parametrize(
    ("scenario", "devices", "severity"),
    [(SMALL + LARGE, "0", "critical"), (SMALL + LARGE, "1", "ok"), (DIVIDED, None, "critical")],
)
def test_the_cards_that_the_job_may_get(user, monkeypatch, scenario, devices, severity):
    safetensors(user.folder / "base/model.safetensors", 8)
    write(user.folder / "lora/adapter_config.json", {"base_model_name_or_path": "base"})
    user.gpus(scenario)
    if devices:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", devices)
    findings = json.loads(user.run("doctor", "--json", "lora").stdout)["findings"]
    assert [found["severity"] for found in findings if found["check"] == "model"] == [severity]
