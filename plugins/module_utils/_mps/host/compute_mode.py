"""Exclusive mode, and the way back. A GPU's mode lasts until the next boot, and so does the note of its old one."""

from __future__ import annotations

from collections.abc import Collection

from .. import documents
from ..adapters import nvml
from ..errors import MpsError


def make_exclusive(uuids: Collection[str], timeout: float = nvml.TIMEOUT) -> None:
    """These GPUs and no others: any that an earlier call changed gets its old mode back."""
    before = documents.COMPUTE_MODES.recall().get("before", {})
    if not uuids and not before:
        return
    inventory = nvml.read(timeout=timeout)
    if inventory.error:
        raise MpsError(f"The GPUs' compute mode could not be read: {inventory.error}.")
    now = {gpu.uuid: gpu.compute_mode for gpu in inventory.gpus}
    before = {**{uuid: now[uuid] for uuid in uuids if uuid in now}, **before}
    documents.COMPUTE_MODES.save({"before": before})
    wanted = {**before, **dict.fromkeys(uuids, nvml.EXCLUSIVE_PROCESS)}
    if changes := {uuid: mode for uuid, mode in wanted.items() if now.get(uuid, mode) != mode}:
        nvml.set_compute_modes(changes, timeout)
    documents.COMPUTE_MODES.save({"before": {uuid: before[uuid] for uuid in uuids if uuid in before}})
