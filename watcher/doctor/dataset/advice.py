"""What stands between a file and a trainer, apart from its bad rows."""

import json
from collections.abc import Iterator

from watcher.doctor.dataset import formats
from watcher.doctor.dataset.layout import Layout
from watcher.doctor.dataset.rows import literal
from watcher.doctor.dataset.scan import Scan
from watcher.doctor.traps import Trap

_MAX_COLUMNS = 8
_ONE_PART_BYTES = 4 * 2**20  # of UTF-8, which stay within one part of 10 MiB as UTF-16
_PAIRS = (("chosen", "rejected"), ("rejected", "chosen"), ("completions", "labels"))
_SHAREGPT_ROLES = Trap(
    "warning",
    "TRL keeps the roles human and gpt as they are, and most chat templates drop or refuse them",
    "map human to user, and gpt to assistant",
)
_WORDS_AS_LABELS = Trap("warning", '"label" is not true or false, so KTOTrainer cannot take it', "map it to those")


def unknown_columns(present: list[str]) -> Trap:
    names = ", ".join(map(literal, present[:_MAX_COLUMNS])) or "none"
    if len(present) > _MAX_COLUMNS:
        names += f" and {len(present) - _MAX_COLUMNS:,} more"
    fix = (
        'name them "text", "messages", or "prompt" and "completion" for SFT; '
        '"prompt", "chosen" and "rejected" for DPO; or "prompt" for GRPO'
    )
    return Trap("critical", f"no trainer of TRL takes its columns: {names}{_what_is_missing(present)}", fix)


def _what_is_missing(present: list[str]) -> str:
    for one, other in (("completion", "prompt"), *_PAIRS):
        if one in present and other not in present:
            return f'. The column "{other}" is missing'
    return ""


def how_to_load(name: str, scan: Scan) -> str | None:
    """None where a plain call of load_dataset will do."""
    loading = scan.loading
    if not loading.arguments and not loading.empty_rows:
        return None
    arguments = "".join(f", {key}={value}" for key, value in loading.arguments.items())
    words = (
        f'load it with load_dataset("{loading.builder}", data_files={json.dumps(name, ensure_ascii=False)}{arguments})'
    )
    if loading.empty_rows:
        words += ".filter(lambda row: any(row.values())), since its rows of only separators load as rows of None"
    if scan.encoding and not scan.is_western:
        words += '; it is not UTF-8, so name its encoding, such as "cp1251", "gbk" or "shift_jis"'
    elif scan.encoding:
        words += "; it is not UTF-8, and that encoding is a guess"
    return words


def loading_traps(scan: Scan) -> Iterator[Trap]:
    """load_dataset parses an array before it decodes it, and cuts JSON lines into parts at any byte 0x0A."""
    loading = scan.loading
    if loading.builder != "json" or "encoding" not in loading.arguments or "field" in loading.arguments:
        return
    if (loading.is_array and scan.encoding) or (not scan.encoding and scan.bytes > _ONE_PART_BYTES):
        yield Trap("warning", "it is not UTF-8, and load_dataset may fail even when told so", "save it as UTF-8")


def other_use(layout: Layout) -> str | None:
    if layout.answer:
        return f'for SFTTrainer, rename {literal(layout.answer)} to "completion"'
    return None


def layout_traps(layout: Layout) -> Iterator[Trap]:
    for name, parser in layout.parsers.items():
        fix = f"parse it: dataset.map(lambda row: {{{literal(name)}: {parser}(row[{literal(name)}])}})"
        yield Trap("warning", f"{literal(name)} holds its lists as text, which no trainer parses", fix)
    if layout.sharegpt_roles:
        yield _SHAREGPT_ROLES
    if 0 < layout.label_kinds <= 2:  # with more, it is a topic or a score
        yield _WORDS_AS_LABELS
    yield from _columns_in_the_way(layout)
    yield from _unread_prompt(layout)
    yield from _half_pairs(layout)


def _unread_prompt(layout: Layout) -> Iterator[Trap]:
    """Without `prompt`, a trainer takes what `chosen` and `rejected` begin with, which may be nothing."""
    prompt = formats.counterparts(layout.present).get("prompt")
    if layout.format is formats.IMPLICIT_PREFERENCE and not layout.conversational and prompt not in (None, "prompt"):
        fix = 'rename it to "prompt", unless "chosen" and "rejected" begin with it'
        yield Trap("warning", f"no trainer reads {literal(str(prompt))}, which seems to hold the prompt", fix)


def how_to_rename(layout: Layout) -> str:
    pairs = ", ".join(f'{literal(name)}: "{column}"' for name, column in layout.renames.items())
    words = f"rename: dataset.rename_columns({{{pairs}}})"
    extras = [name for name in ("input", "context") if name in layout.present and name not in layout.renames]
    if extras and "prompt" in layout.names:  # Alpaca and Dolly
        words += f', and add "{extras[0]}" to the prompt with dataset.map'
    return words


def _columns_in_the_way(layout: Layout) -> Iterator[Trap]:
    """A trainer goes by the columns that it finds, and by any one of them to tell whether rows are conversations."""
    if not layout.has_idle_prompt:
        return
    extra = ["prompt"]
    if layout.format is formats.IMPLICIT_PREFERENCE and "messages" in layout.present:
        extra.append("messages")
    summary = 'newer releases of TRL go by the column "prompt" where there is one, and fail on it here'
    yield Trap("warning", summary, f"except for GRPO and RLOO, drop it: dataset.remove_columns({json.dumps(extra)})")


def _half_pairs(layout: Layout) -> Iterator[Trap]:
    if layout.format is not formats.PROMPT_ONLY:
        return
    if "completion" in layout.present:
        summary = 'the column "completion" is missing from most rows, so only the prompts can be used'
        yield Trap("warning", summary, "for SFTTrainer, add it to every row")
    for one, other in _PAIRS:
        if one in layout.present and other not in layout.present:
            summary = f'it has "{one}" but the column "{other}" is missing, so only its prompts can be used'
            yield Trap("warning", summary, f'add "{other}", or rename the column that holds it')
