"""Reads values as people write them in inventories, variable files and `-e key=value`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from .errors import MpsError

_DECIMAL = r"\d+(?:\.\d+)?|\.\d+"
_MIB_PER_UNIT = {"b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20}
_TRUTH = {
    **dict.fromkeys(("true", "yes", "on", "y", "1"), True),
    **dict.fromkeys(("false", "no", "off", "n", "0"), False),
}


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


class Variables:
    """A role's variables, by their names less the prefix. One without a value has its default."""

    def __init__(self, given: Mapping[str, object], prefix: str) -> None:
        self._given = given
        self._prefix = prefix

    def read(self, name: str, reader: Callable[..., Any], default: object, *limits: object) -> Any:
        value = self._given.get(name)
        return default if is_blank(value) else reader(value, self._prefix + name, *limits)


def memory_mib(value: object, name: str) -> int:
    """A bare number is MiB. Units are binary, as in Docker. A part of a MiB is dropped, so a cap is never raised."""
    match = re.fullmatch(rf"({_DECIMAL}) ?(?:(b)|([kmgt])i?b?)?", _word(value), re.ASCII)
    if not match:
        raise _refusal(name, "a size such as 4096 (MiB) or 4GiB", value)
    if not (match[2] or match[3] or float(match[1]).is_integer()):
        # 1.5 is meant as GiB, and 4.096 as thousands.
        raise _refusal(name, "a whole number of MiB, or have a unit as in 1.5GiB", value)
    mib = int(min(float(match[1]) * _MIB_PER_UNIT[match[2] or match[3] or "m"], 2**40))
    if mib < 1:
        raise _refusal(name, "at least 1 MiB", value)
    return mib


def integer(value: object, name: str, low: int, high: int, unit: str = "") -> int:
    number = _number(value, unit)
    if number is None or not number.is_integer() or not low <= number <= high:
        raise _refusal(name, f"a whole number from {low} to {high}", value)
    return int(number)


def seconds(value: object, name: str, low: float, high: float) -> float:
    number = _number(value, "s")
    if number is None or not low <= number <= high:
        raise _refusal(name, f"a number of seconds from {low:g} to {high:g}", value)
    return number


def boolean(value: object, name: str) -> bool:
    if _word(value) not in _TRUTH:
        raise _refusal(name, "true or false", value)
    return _TRUTH[_word(value)]


def choice(value: object, name: str, choices: Collection[str]) -> str:
    if _word(value) not in choices:
        raise _refusal(name, f"one of {', '.join(choices)}", value)
    return _word(value)


def text(value: object, name: str) -> str:
    """The error leaves out the value, which may be a secret."""
    if isinstance(value, bool) or not isinstance(value, (str, int)) or is_blank(value) or "\0" in str(value):
        raise MpsError(f"{name} must be text that is not empty.")
    return str(value).strip()


def gpu(value: object, name: str) -> str:
    """One GPU, by its index or its UUID."""
    if not re.fullmatch(r"[0-9]+|gpu-\S+", _word(value)):
        raise _refusal(name, "the index or the UUID of a GPU", value)
    return str(value).strip()


def sequence(value: object, name: str) -> list[Any]:
    """`-e name=[...]` delivers a list as a string. The error leaves out the value, which may hold secrets."""
    if is_blank(value):
        return []
    try:
        items = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        items = None
    if not isinstance(items, (list, tuple)):
        raise MpsError(f"{name} must be a list. In YAML, start each entry with a dash.")
    return list(items)


def words(value: object) -> list[str]:
    """The items of a flat list, also one that came as a string, with or without brackets and quotes."""
    return [] if value is None else re.findall(r"""[^\s,\[\]'"]+""", str(value))


def mapping(value: object, name: str, keys: Collection[str]) -> dict[str, Any]:
    """Keys in any letter case, and no key but these. A key without a value counts as absent."""
    if not isinstance(value, Mapping):
        raise MpsError(f"{name} must be a mapping, with keys from {', '.join(keys)}.")
    folded = {_word(key): item for key, item in value.items()}
    if len(folded) < len(value):
        raise MpsError(f"{name} has the same key twice, in different letter case.")
    for key in folded:
        if key not in keys:
            import difflib

            close = difflib.get_close_matches(key, keys, 1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(keys)}."
            raise MpsError(f"{name} has the unknown key {key[:60]!r}; {hint}")
    return {key: item for key, item in folded.items() if not is_blank(item)}


def _word(value: object) -> str:
    return " ".join(str(value).split()).lower()


def _number(value: object, unit: str) -> float | None:
    match = re.fullmatch(rf"({_DECIMAL}) ?(?:{unit})?", _word(value), re.ASCII)
    return float(match[1]) if match else None


def _refusal(name: str, wanted: str, value: object) -> MpsError:
    return MpsError(f"{name} must be {wanted}, not {repr(value)[:60]}.")
