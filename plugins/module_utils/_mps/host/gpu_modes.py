"""Persistence mode, exclusive mode and the way back. A mode lasts until the next boot, and so does the note of the old.

The note has each exclusive GPU's compute mode from `before`, the GPUs that we `made_persistent`, and those that
`refused` it.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

from .. import documents, locks, paths, storage
from ..adapters import nvml
from ..errors import MpsError


def enforce(exclusive: Collection[str]) -> None:
    """Makes these GPUs exclusive and no others. All become persistent, since NVML starts every GPU that is not."""
    _change(exclusive, persistent=True)


def restore() -> None:
    """Gives each GPU the modes that it had. A persistent one would keep the driver from being unloaded."""
    _change([], persistent=False)


def lack_persistence(gpus: Sequence[nvml.Gpu]) -> bool:
    """Whether `enforce` would turn persistence mode on for any of these."""
    lacking = {gpu.uuid for gpu in gpus if gpu.persistent is False}
    return bool(lacking - set(documents.GPU_MODES.recall().get("refused", [])))


def _change(exclusive: Collection[str], *, persistent: bool) -> None:
    storage.make_directory(paths.RUN)
    # A rollout and the daemon's unit both come here, and one must not note what the other has just set.
    with locks.locked(paths.GPU_MODES_LOCK, os.O_RDWR | os.O_CREAT, "change of the GPUs' modes"):
        note = documents.GPU_MODES.recall()
        before, made_persistent = note.get("before", {}), note.get("made_persistent", [])
        if not (persistent or before or made_persistent):
            return
        inventory = nvml.read()
        if inventory.error:
            raise MpsError(f"The GPUs' modes could not be read: {inventory.error}.")
        now = {gpu.uuid: gpu.compute_mode for gpu in inventory.gpus}
        before = {**{uuid: now[uuid] for uuid in exclusive if uuid in now}, **before}
        wanted = {**before, **dict.fromkeys(exclusive, nvml.EXCLUSIVE_PROCESS)}
        compute = {uuid: mode for uuid, mode in wanted.items() if now.get(uuid, mode) != mode}
        lacking = [gpu.uuid for gpu in inventory.gpus if gpu.persistent is False]
        made_persistent = sorted({*made_persistent, *lacking}) if persistent else made_persistent
        persistence = dict.fromkeys(lacking if persistent else made_persistent, persistent)
        documents.GPU_MODES.save({"before": before, "made_persistent": made_persistent})
        if compute or persistence:
            inventory = nvml.set_modes(compute, persistence)
        documents.GPU_MODES.save(
            {
                "before": {uuid: before[uuid] for uuid in exclusive if uuid in before},
                "made_persistent": made_persistent if persistent else [],
                "refused": [gpu.uuid for gpu in inventory.gpus if persistent and gpu.persistent is False],
            }
        )
