"""What became of each container in a deploy, and how that is told without the values of its variables. Pure rules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..ledger.holders import Container
from ..ledger.share import NVIDIA_MPS, PREFIX, Share
from . import redaction
from .step import Action, Step

# Besides the values of Action.
UNCHANGED = Action.JUDGE.value
PUT_BACK = "put back"
REFUSED = "refused"
NOT_REACHED = "not reached"
UNKNOWN = "unknown"


class Outcome(NamedTuple):
    """`failed` marks the container that made the deploy fail."""

    word: str
    failed: bool = False

    @property
    def changed(self) -> bool:
        return self.word not in {UNCHANGED, REFUSED, NOT_REACHED}


def observed(before: Container | None, after: Container | None) -> str:
    """The word for the difference between two looks at a name."""
    if before is None or after is None:
        return Action.REMOVE.value if before else Action.CREATE.value if after else UNCHANGED
    if after.id != before.id:
        return Action.REPLACE.value
    if before.running and not after.running:
        return Action.STOP.value
    if after.started_at != before.started_at:
        return Action.RESTART.value if before.running else Action.START.value
    return Action.UPDATE.value if after.settings != before.settings else UNCHANGED


def describe(step: Step, outcome: Outcome, numbers: Mapping[str, int]) -> str:
    """One line of `actions`. `numbers` has each GPU's index by its UUID."""
    in_force = step.share and outcome.word == step.action.value and step.action is not Action.REMOVE
    return f"{step.name}: {outcome.word}" + (f", {_share(step.share, numbers)}" if step.share and in_force else "")


def diff(step: Step, numbers: Mapping[str, int]) -> dict[str, Any]:
    """In the form of Ansible's --diff."""
    before, after = dict(step.prediction.before), dict(step.prediction.after)
    if step.action in {Action.CREATE, Action.REMOVE}:
        before, after = {"exists": step.old is not None}, {"exists": step.old is None}
    elif step.action is Action.STOP:
        before, after = {**before, "running": True}, {**after, "running": False}
    elif before == after:
        before, after = {"container": "as it was"}, {"container": step.action.value}
    old_env = set(before.get("env") or [])
    shares = (step.old.share if step.old else None, step.share)
    sides = []
    for side, share in zip((before, after), shares):
        shown = redaction.hide_within(side, step.secrets)
        if "env" in side:
            shown["env"] = [f"{v.partition('=')[0]}=({'old' if v in old_env else 'new'})" for v in side["env"] or []]
        if "labels" in side:
            shown["labels"] = {key: text for key, text in (shown["labels"] or {}).items() if not key.startswith(PREFIX)}
        sides.append({**shown, "share": _share(share, numbers)} if share else shown)
    return {"before_header": step.name, "after_header": step.name, "before": sides[0], "after": sides[1]}


def _share(share: Share, numbers: Mapping[str, int]) -> str:
    gpus = ", ".join(str(numbers.get(uuid, uuid)) for uuid in share.gpus)
    return f"{share.booked_mib} MiB on GPU {gpus}" if share.mode == NVIDIA_MPS else f"all of GPU {gpus}"
