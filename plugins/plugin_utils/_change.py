"""What happens to one container in a deploy, and how that is told without the values of its variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._mps.deploy import deployed
from ..module_utils._mps.deploy.step import Step
from ..module_utils._mps.ledger.share import NVIDIA_MPS, PREFIX, Share

# docker_container's actions, and our word for the first that applies.
_VERBS = {
    "created": "created",
    "restarted": "restarted",
    "stopped": "stopped",
    "killed": "stopped",
    "started": "started",
}


class Change:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.changed = False
        self.undone = False
        self.seen: list[str] | None = None
        self._actions: set[str] | None = None
        self._diff: Mapping[str, Any] = {}

    @property
    def _removes(self) -> bool:
        return bool(self.step.options["state"] == "absent")

    @property
    def is_idle(self) -> bool:
        """docker_container has said that it would do nothing. That says nothing of a health check or a remote pull."""
        unforeseen = self.step.options["state"] == "healthy" or self.step.remote
        return self._actions is not None and not self.changed and not unforeseen

    @property
    def replaces(self) -> bool:
        """Without an image, docker_container needs the old container to find one."""
        return self.step.exists and self._does("created") and bool(self.step.options.get("image"))

    @property
    def parks(self) -> bool:
        return self.replaces or self.step.leftover

    @property
    def stops(self) -> bool:
        return self._removes or self._does("stopped", "killed", "restarted")

    @property
    def starts(self) -> bool:
        runs = self.step.should_run
        return runs and (not self.step.exists or self.step.leftover or self._does("created", "started", "restarted"))

    def expect(self, prediction: Mapping[str, Any]) -> None:
        self._actions = {name for action in prediction.get("actions", []) for name in action}
        self._diff = prediction.get("diff") or {}
        # In check mode, a limit that can be updated in place shows in the diff alone.
        differs = self._diff.get("before") != self._diff.get("after")
        self.changed = bool(prediction.get("changed")) or differs or self.step.leftover
        self._see(prediction)

    def observe(self, result: Mapping[str, Any]) -> None:
        """A container that we have stopped already is no change to docker_container, so the prediction counts too."""
        if result.get("failed"):
            # A failure does not say what was done before it.
            created = not self.step.exists and ("container" in result or "Error starting" in str(result.get("msg")))
            self.changed = created or self.parks or self.stops
        self.changed |= bool(result.get("changed"))
        self._diff = self._diff or result.get("diff") or {}
        self._see(result)

    def _see(self, result: Mapping[str, Any]) -> None:
        details = result.get("container") or {}
        self.seen = deployed.witness(details) if "Id" in details else None

    def describe(self, numbers: Mapping[str, int]) -> str:
        if self.undone:
            return f"{self.step.name}: replaced, and put back"
        verb = next((verb for action, verb in _VERBS.items() if self._does(action)), "updated")
        if self._removes:
            verb = "removed"
        elif self.step.remote:
            verb = "changed"
        elif not self.step.exists or verb == "created":
            verb = "replaced" if self.step.exists or self.step.leftover else "created"
        share = f", {_share(self.step.after, numbers)}" if self.step.after else ""
        return f"{self.step.name}: {verb}{share}"

    def diff(self, numbers: Mapping[str, int]) -> dict[str, Any]:
        before, after = dict(self._diff.get("before", {})), dict(self._diff.get("after", {}))
        old_env = set(before.get("env") or [])
        for side, share in ((before, self.step.before), (after, self.step.after)):
            if "env" in side:
                side["env"] = [f"{v.partition('=')[0]}=({'old' if v in old_env else 'new'})" for v in side["env"] or []]
            if "labels" in side:
                side["labels"] = {k: v for k, v in (side["labels"] or {}).items() if not k.startswith(PREFIX)}
            if share:
                side["share"] = _share(share, numbers)
        return {"before_header": self.step.name, "after_header": self.step.name, "before": before, "after": after}

    def _does(self, *actions: str) -> bool:
        return any(action in (self._actions or ()) for action in actions)


def _share(share: Share, numbers: Mapping[str, int]) -> str:
    gpus = ", ".join(str(numbers.get(uuid, uuid)) for uuid in share.gpus)
    return f"{share.booked_mib} MiB on GPU {gpus}" if share.mode == NVIDIA_MPS else f"all of GPU {gpus}"
