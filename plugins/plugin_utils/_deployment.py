"""The controller's side of a deploy: which module runs when. No result of docker_container leaves here whole."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ..module_utils._mps.deploy.step import Step
from ..module_utils._mps.ledger.share import NVIDIA_MPS
from ._change import Change

DOCKER_CONTAINER = "community.docker.docker_container"
DOCKER_IMAGE_PULL = "community.docker.docker_image_pull"

Result = dict[str, Any]

# How long the gate's answer counts. Asking before each container would double the time of a first deploy.
_GATE_SECONDS = 10
_PULL_OPTIONS = ("platform", "timeout", "api_version")


class Host(Protocol):
    def request(self, request: Mapping[str, Any]) -> Result: ...
    def call(self, module: str, arguments: Mapping[str, Any]) -> Result: ...
    def predict(self, module: str, arguments: Mapping[str, Any]) -> Result: ...


class StoppedError(Exception):
    """The deploy cannot go on."""


class Deployment:
    def __init__(self, host: Host, terms: Mapping[str, Any], *, check_mode: bool) -> None:
        self._host = host
        self._terms = terms
        self._check_mode = check_mode
        self._plan: Result = {}
        self._pulled: list[str] = []
        self._done: list[Change] = []
        self._waiting: list[Change] = []
        self._warnings: list[Any] = []
        self._renewed = self._gated = 0.0

    def preview(self) -> Result:
        """Whether the host has work, and whether it would refuse some."""
        try:
            groups = self._make_plan()
        except StoppedError as error:
            return {"failed": True, "msg": str(error)}
        return {"changed": False, "actions": [], "due": bool(groups), "impaired": self._plan["reason"]}

    def run(self) -> Result:
        try:
            self._deploy()
            failure = self._refusal()
        except StoppedError as error:
            failure = "\n".join(filter(None, [str(error), self._not_reached(), self._refusal()]))
        numbers = self._plan.get("gpu_numbers", {})
        done = [change for change in self._done if change.changed]
        actions = [*(f"pulled {image}" for image in self._pulled), *(change.describe(numbers) for change in done)]
        result: Result = {"changed": bool(actions), "actions": actions, "warnings": self._warnings}
        if failure:
            return {**result, "failed": True, "msg": failure}
        return {**result, "diff": [change.diff(numbers) for change in done]}

    def _deploy(self) -> None:
        groups = self._make_plan()
        if not self._plan["rolled_out"] and self._check_mode:
            self._warnings.append("MPS is not rolled out on this host. This check assumes that it will be.")
        if not self._check_mode and self._pull([change.step for group in groups for change in group]):
            # The pulls took time, and the images say which user a container runs as.
            groups = self._make_plan(pulled=True)
        # docker_container finds a bad option now, while every old container is untouched.
        if self._check_mode or any(change.step.exists or change.step.leftover for change in self._waiting):
            for change in self._waiting:
                self._predict(change)
        if self._check_mode:
            self._done = self._waiting
            return
        batch: list[Change] = []
        for group in groups:
            for change in group:
                if change.step.linked and change.step.exists:
                    # The container whose namespace it shares may be replaced in this very run.
                    self._apply(batch)
                    batch = []
                    self._predict(change)
            if any(change.parks for change in group):
                self._apply(batch)
                self._apply(group)
                batch = []
            else:
                batch += group
        self._apply(batch)

    def _make_plan(self, *, pulled: bool = False) -> list[list[Change]]:
        self._plan = self._stage("plan", pulled=pulled, **self._terms)
        self._renewed = self._gated = time.monotonic()
        groups = [[Change(Step.from_json(step)) for step in group] for group in self._plan["groups"]]
        self._waiting = [change for group in groups for change in group]
        return groups

    def _pull(self, steps: Sequence[Step]) -> bool:
        wanted = {(step.options["image"], step.options.get("platform")): step for step in steps if step.pull}
        for (image, _platform), step in wanted.items():
            options = {key: step.options[key] for key in _PULL_OPTIONS if key in step.options}
            result = self._host.call(DOCKER_IMAGE_PULL, {"name": image, **options})
            if result.get("failed"):
                raise self._give_up(f"{step.name}: the image {image} could not be pulled: {result.get('msg')}")
            if result.get("changed"):
                self._pulled.append(image)
        return bool(wanted)

    def _predict(self, change: Change) -> None:
        result = self._host.predict(DOCKER_CONTAINER, self._arguments(change, recreate=change.step.replace))
        if result.get("failed"):
            raise self._give_up(f"{change.step.name}: {result.get('msg')}")
        change.expect(result)

    def _apply(self, changes: Sequence[Change]) -> None:
        """These stand or fall together, and are watched once, after the last has started."""
        if not changes:
            return
        was_running = self._make_way([change for change in changes if change.parks])
        errors = {}
        tried = []
        for change in changes:
            must_drain = (
                change.stops and not change.parks and change.step.before and change.step.before.mode == NVIDIA_MPS
            )
            self._make_way([change] if must_drain else [])
            if not any(other.parks for other in changes):
                self._pass_gate(change)
            tried.append(change)
            self._waiting.remove(change)
            if change.is_idle:
                continue
            result = self._host.call(DOCKER_CONTAINER, self._arguments(change, recreate=False))
            self._warnings += result.get("warnings", [])
            change.observe(result)
            self._done.append(change)
            if result.get("failed"):
                errors[change.step.name] = result.get("msg")
                break
        self._settle([change for change in changes if change in tried or change.parks], errors, was_running)

    def _pass_gate(self, change: Change) -> None:
        """A replacement passes it as its old container makes way."""
        share = change.step.after
        if change.starts and share and share.mode == NVIDIA_MPS and time.monotonic() > self._gated + _GATE_SECONDS:
            self._stage("gate", steps=[change.step])
            self._gated = time.monotonic()

    def _make_way(self, changes: Sequence[Change]) -> list[str]:
        """Also keeps the leases alive, at the cost of a module run only when they are getting old."""
        needed = [change.step.name for change in self._waiting if change.step.after]
        if not changes and not (needed and time.monotonic() > self._renewed + self._terms["lease_seconds"] / 2):
            return []
        self._renewed = time.monotonic()
        steps = [change.step._replace(replace=change.replaces) for change in changes]
        return list(self._stage("make_way", steps=steps, needed=needed).get("was_running", []))

    def _settle(self, changes: Sequence[Change], errors: Mapping[str, Any], was_running: Sequence[str]) -> None:
        remote = [
            f"{change.step.name}: {errors[change.step.name]}"
            for change in changes
            if change.step.remote and change.step.name in errors
        ]
        local = [change for change in changes if not change.step.remote]
        outcome = {
            "errors": errors,
            "was_running": was_running,
            "started": [change.step.name for change in local if change.starts],
            "seen": {change.step.name: change.seen for change in local if change not in self._waiting},
        }
        try:
            steps = [change.step._replace(replace=change.replaces) for change in local]
            last = bool(errors) or not self._waiting
            self._stage("settle", steps=steps, outcome=outcome, min_uptime=self._terms["min_uptime"], last=last)
        except StoppedError:
            for change in local:
                change.undone = change.parks
            self._done += [change for change in local if change.parks and change not in self._done]
            raise
        if remote:
            raise StoppedError(remote[0])

    def _arguments(self, change: Change, *, recreate: bool) -> dict[str, Any]:
        arguments = dict(change.step.options)
        if recreate:
            arguments["recreate"] = True
        if change.step.pull and not self._check_mode:
            arguments["pull"] = "missing"
        if re.fullmatch(r"[0-9a-f]+", arguments["name"]):
            # Or docker_container would take any container whose id starts like this. Docker's own names have the slash.
            arguments["name"] = f"/{arguments['name']}"
        return arguments

    def _stage(self, stage: str, **fields: Any) -> Result:
        lease = {key: self._terms[key] for key in ("owner", "lease_seconds")}
        result = self._host.request({"stage": stage, **lease, **fields})
        self._warnings += result.get("warnings", [])
        if result.get("failed"):
            raise StoppedError(result.get("msg"))
        return result

    def _give_up(self, message: str) -> StoppedError:
        self._stage("give_up", last=True)
        return StoppedError(message)

    def _refusal(self) -> str | None:
        reason, refused = self._plan.get("reason"), self._plan.get("refused")
        if reason and refused:
            return f"{', '.join(refused)} {'was' if len(refused) == 1 else 'were'} refused: {reason}"
        return reason and f"The host is impaired: {reason}"

    def _not_reached(self) -> str | None:
        names = [change.step.name for change in self._waiting]
        return f"Not reached: {', '.join(names)}." if names and self._done else None
