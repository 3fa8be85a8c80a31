"""Reads the `resourceRequirements` of an Amazon ECS container definition."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..errors import MpsError

_TYPES = ("GPU", "InferenceAccelerator", "NeuronDevice")
_LARGEST_INTEGER = 2**31 - 1  # The API's integers have 32 bits.


def from_resources(requirements: object) -> dict[str, object]:
    """The `mps` or `gpus` of an entry, or neither."""
    if requirements is None:
        return {}
    if isinstance(requirements, (str, bytes)) or not isinstance(requirements, Sequence):
        raise MpsError("resourceRequirements must be a list, as in one container definition of an ECS task.")
    gpus = [fields for fields in map(_requirement, requirements) if fields["type"] == "GPU"]
    if not gpus:
        return {}
    if len(gpus) > 1:
        raise MpsError(f"A container takes one GPU requirement, but this one has {len(gpus)}.")
    if "sharingStrategy" in gpus[0]:
        return {"mps": _mps(gpus[0]["sharingStrategy"])}
    return {"gpus": _whole_gpus(gpus[0]["value"])}


def _requirement(requirement: object) -> dict[str, object]:
    fields = _fields(requirement, "A resource requirement", required="type", optional=("value", "sharingStrategy"))
    kind = fields["type"]
    if kind not in _TYPES:
        raise MpsError(f"A resource requirement's type must be one of {', '.join(_TYPES)}, not {kind!r}.")
    if kind == "GPU":
        if ("value" in fields) == ("sharingStrategy" in fields):
            found = "both" if "value" in fields else "neither"
            raise MpsError(f"A GPU requirement takes either value or sharingStrategy, but this one has {found}.")
    elif "sharingStrategy" in fields:
        raise MpsError(f"sharingStrategy is only for the type GPU, not {kind}.")
    elif "value" not in fields:
        raise MpsError(f"A requirement of type {kind} needs a value.")
    elif kind == "NeuronDevice" and fields["value"] != "ALL":
        raise MpsError(f"A NeuronDevice requirement's value must be ALL, not {fields['value']!r}.")
    return fields


def _mps(strategy: object) -> dict[str, int]:
    allocation = _fields(strategy, "sharingStrategy", required="nvidiaMps")["nvidiaMps"]
    fields = _fields(allocation, "nvidiaMps", required="memory", optional=("maxComputePercent",))
    mps = {"memory": _integer(fields["memory"], "nvidiaMps.memory (MiB)")}
    if "maxComputePercent" in fields:
        mps["max_compute_percent"] = _integer(fields["maxComputePercent"], "nvidiaMps.maxComputePercent", 100)
    return mps


def _whole_gpus(value: object) -> int | str:
    if value == "ALL":
        return "all"
    if re.fullmatch(r"0?\.0*[1-9][0-9]*", str(value)):
        raise MpsError(f"The GPU value {value} asks for a vGPU slice, so use sharingStrategy.nvidiaMps instead.")
    return _integer(value, "A GPU value other than ALL")


def _fields(value: object, what: str, required: str, optional: tuple[str, ...] = ()) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise MpsError(f"{what} must be a dictionary, not {value!r}.")
    known = (required, *optional)
    # CloudFormation capitalises the same names.
    spellings = {spelling: name for name in known for spelling in (name, name[0].upper() + name[1:])}
    fields: dict[str, object] = {}
    for key, item in value.items():
        if key not in spellings:
            raise MpsError(f"{what} takes only {', '.join(known)}, not {key!r}.")
        if spellings[key] in fields:
            raise MpsError(f"{what} has {spellings[key]} twice.")
        if item is not None:
            fields[spellings[key]] = item
    if required not in fields:
        raise MpsError(f"{what} needs {required}.")
    return fields


def _integer(value: object, what: str, largest: int = _LARGEST_INTEGER) -> int:
    # Digits as text count: the API types a GPU value as a string, and CloudFormation allows any number as one.
    if not re.fullmatch(r"[0-9]{1,10}", str(value)) or not 1 <= int(str(value)) <= largest:
        raise MpsError(f"{what} must be a whole number from 1 to {largest}, not {value!r}.")
    return int(str(value))
