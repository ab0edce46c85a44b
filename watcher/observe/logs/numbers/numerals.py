"""Numbers as logs print them."""

import math
import re

# A metric's value: 0.25, -.5, 3.1E-01, 1,200.5, 12_800, nan or -Infinity
NUMBER = (
    r"-?1\.#[A-Z$]+\d*"  # as Windows prints NaN and infinity: 1.#QNAN, -1.#IND00, 1.#INF, or rounded to 1.#J
    r"|[-+]?(?:\d{1,3}(?:,\d{3}){1,8}(?![\d,])(?:\.\d+)?|\d+(?:_\d{3})*(?:\.\d+|\.(?!\.))?|\.\d+)(?:[eE][-+]?\d{1,3})?"
    r"|[-+]?\.?(?:(?:nan|NaN|Nan|inf|Inf)(?:inity|f|e\+00)?(?![a-z_-])|(?:NAN|INF)(?![A-Za-z_-])|∞)"  # YAML has .nan
    r"(?!/(?!nan|\d))(?:\.0+|\(ind\))?"  # nan/nan, but not a folder; a format may pad it: nan.0000
)
# A step or an epoch: 1200, 1,200, 1_200, 1.2k, 1.2e+03 or 0.5
COUNT = r"\d{1,3}(?:[,_]\d{3}){1,4}(?!\d)|\d{1,12}(?:\.\d{1,20})?(?:e\+?\d{1,2}|k\b)?"
MULTIPLES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_WHOLE_COUNT = r"[\d,_]+(?:\.0*|(?:\.\d+)?(?:e\+?\d+|k))?"  # 1,200, 1200.0 or 1.2k, but not 0.5


def read_number(text: str) -> float:
    lowered = text.lower()
    if "inf" in lowered or "∞" in text:
        return -math.inf if text.startswith("-") else math.inf
    if "n" in lowered or "#" in text:
        return math.nan
    return float(text.replace(",", ""))


def read_count(text: str) -> float:
    count = float(text.rstrip("k").replace(",", "").replace("_", ""))
    if text.endswith("k"):
        return count * MULTIPLES["k"]
    return count


def read_whole_count(text: str | None) -> int | None:
    """None for a fraction, and for anything else that cannot be a step."""
    if not text:
        return None
    if text.isdecimal():
        return int(text)
    if not re.fullmatch(_WHOLE_COUNT, text):
        return None
    return round(read_count(text))
