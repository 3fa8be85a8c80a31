"""One deploy on this host, from its locks to its result. One process owns it throughout."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import MpsError, NeedsPynvmlError
from ..kept_code import CONTAINER, IMAGE_PULL
from ..ledger import leases
from ..locks import NameLocks
from . import deployed, outcome, recovery
from .outcome import NOT_REACHED, REFUSED, UNCHANGED, Outcome
from .plan import Plan, Request
from .step import Action, Modules, Step
from .system import System
from .transaction import Transaction

Result = dict[str, Any]

_PULL_OPTIONS = ("platform", "timeout", "api_version")
_NOT_ROLLED_OUT = "MPS is not rolled out on this host. This check assumes that it will be."


def preview(system: System, request: Request) -> Result:
    """Whether the host has work, and whether it would refuse some. Nothing is changed."""
    interrupted = _open_changes(system, {entry.name for entry in request.entries})
    plan = Plan(system, request)
    return {"actions": [], "due": bool(interrupted or plan.steps or plan.pulls), "impaired": plan.reason}


def _open_changes(system: System, names: set[str]) -> set[str]:
    """All names of the open changes that have one of these."""
    return {name for change in recovery.open_changes(system) if names.intersection(change) for name in change}


class Deploy:
    def __init__(self, system: System, modules: Modules, request: Request) -> None:
        self._system = system
        self._modules = modules
        self._request = request
        self._plan: Plan | None = None
        self._outcomes = {entry.name: Outcome(NOT_REACHED) for entry in request.entries}
        self._actions: list[str] = []
        self._diffs: list[dict[str, Any]] = []
        self._failure: list[str] = []
        self._logs: list[str] = []
        self._warnings: list[str] = []

    def run(self) -> Result:
        try:
            if self._request.check_mode:
                self._check()
            else:
                with self._system.name_locks() as held:
                    self._apply(*self._plan_under_lock(held))
        except NeedsPynvmlError:
            raise
        except (MpsError, OSError) as error:
            self._failure.append(str(error))
        return self._result()

    def _check(self) -> None:
        names = set(self._outcomes)
        interrupted = sorted(names & _open_changes(self._system, names))
        self._actions += [f"{name}: an open change would be finished or undone first" for name in interrupted]
        plan = self._plan = Plan(self._system, self._request)
        if plan.setup and plan.setup.config is None and any(step.is_mps for step in plan.steps.values()):
            self._warnings.append(_NOT_ROLLED_OUT)
        missing = dict.fromkeys(step.options["image"] for step in plan.pulls if plan.lacks_image(step))
        groups = plan.complete(self._modules)
        self._actions += [f"pulled {image}" for image in missing]
        self._note_the_rest(plan)
        for step in (step for group in groups for step in group):
            self._warnings += step.prediction.warnings
            is_idle = step.action is Action.REMOTE and not step.prediction.changed
            self._tell(plan, step, Outcome(UNCHANGED if is_idle else step.action.value))

    def _plan_under_lock(self, held: NameLocks) -> tuple[Plan, list[list[Step]]]:
        """Which names a deploy needs shows only in its plan. If that needs more, it waits for all and plans again."""
        owner = os.urandom(16).hex()
        names = set(self._outcomes)
        pulled = False
        while True:
            held.wait_for([*names, leases.owner_key(owner)])
            if more := _open_changes(self._system, names) - names:
                names |= more
                continue
            self._recover(held, names)
            plan = self._plan = Plan(self._system, self._request, owner, pulled=pulled)
            if plan.pulls and not pulled:
                # The pulls take time, and the images say what else a container gets.
                leases.drop(owner, root=self._system.root, clock=self._system.clock)
                self._pull(plan.pulls)
                pulled = True
                continue
            groups = plan.complete(self._modules)
            if more := plan.names() - names:
                names |= more
                continue
            leases.drop(owner, plan.steps, self._system.root, self._system.clock)
            held.keep_only([*plan.names(), leases.owner_key(owner)])
            return plan, groups

    def _recover(self, held: NameLocks, names: set[str]) -> None:
        if recovery.open_changes(self._system):
            # Now, since the controller answers by running the module again, which would lose what this run did.
            self._modules.require(CONTAINER, IMAGE_PULL)
        for change in recovery.take_over(self._system, held):
            if change.error is None:
                self._actions += map(change.describe, change.names)
            elif names.isdisjoint(change.names):
                self._warnings.append(change.complaint())
            else:
                self._outcomes.update(dict.fromkeys(change.names, Outcome(outcome.UNKNOWN, failed=True)))
                raise MpsError(change.complaint())

    def _pull(self, steps: Sequence[Step]) -> None:
        self._modules.require(IMAGE_PULL, CONTAINER)
        for step in {(step.options["image"], step.options.get("platform")): step for step in steps}.values():
            image, options = step.options["image"], {k: step.options[k] for k in _PULL_OPTIONS if k in step.options}
            answer = self._modules.run(IMAGE_PULL, {"name": image, **options})
            if answer.error:
                raise MpsError(f"{step.name}: the image {image} could not be pulled: {answer.error}")
            if answer.changed:
                self._actions.append(f"pulled {image}")

    def _apply(self, plan: Plan, groups: list[list[Step]]) -> None:
        if any(step.creates or step.action is Action.REMOTE for step in plan.steps.values()):
            self._modules.require(CONTAINER)
        self._note_the_rest(plan)
        for steps in _batched(groups):
            if steps[0].action is Action.REMOTE:
                self._apply_remote(plan, steps[0])
                continue
            transaction = Transaction(self._system, self._modules, steps, self._request.min_uptime)
            transaction.run()
            self._warnings += transaction.warnings
            self._failure += transaction.failure
            self._logs += transaction.logs
            for step in steps:
                if step.name in transaction.outcomes:
                    self._tell(plan, step, transaction.outcomes[step.name])
            self._remember(plan, steps, transaction)
            if self._failure:
                return

    def _apply_remote(self, plan: Plan, step: Step) -> None:
        try:
            answer = step.call(self._modules)
        except MpsError as error:
            self._outcomes[step.name] = Outcome(outcome.UNKNOWN, failed=True)
            raise MpsError(f"{step.name}: {error}") from None
        self._warnings += answer.warnings
        self._tell(plan, step._replace(prediction=answer), Outcome(step.action.value if answer.changed else UNCHANGED))

    def _remember(self, plan: Plan, steps: Sequence[Step], transaction: Transaction) -> None:
        """A container that has not passed gets no spec, so each later deploy judges it again."""
        notes: dict[str, deployed.Note | None] = {}
        earlier = deployed.load(self._system.root)
        for step in steps:
            container = transaction.left.get(step.name)
            if step.action is Action.REMOVE and transaction.passed:
                notes[step.name] = None
            elif container is None or not (transaction.passed or transaction.keeps(step)):
                continue
            elif any(e.name == step.name for e in self._request.entries):
                group = (step.old and plan.owner_of(step.old)) or self._request.group
                spec, paused = step.spec if transaction.passed else "", step.flag("paused", default=False)
                notes[step.name] = deployed.note(container, spec, step.state, group, paused=paused)
            elif step.name in earlier:
                notes[step.name] = {**earlier[step.name], "id": container.id}
        deployed.update(self._system, notes)

    def _note_the_rest(self, plan: Plan) -> None:
        """The outcome of the entries that have no step."""
        for name in self._outcomes:
            if name not in plan.steps:
                self._outcomes[name] = Outcome(REFUSED if name in plan.refused else UNCHANGED)
        self._outcomes.update(dict.fromkeys(plan.steps, Outcome(NOT_REACHED)))

    def _tell(self, plan: Plan, step: Step, what: Outcome) -> None:
        self._outcomes[step.name] = what
        if what.changed:
            self._actions.append(outcome.describe(step, what, plan.gpu_numbers))
        if what.changed and what.word == step.action.value:
            self._diffs.append(outcome.diff(step, plan.gpu_numbers))

    def _result(self) -> Result:
        changed = bool(self._actions) or any(each.changed for each in self._outcomes.values())
        containers = {name: {"outcome": each.word, "failed": each.failed} for name, each in self._outcomes.items()}
        result = {"changed": changed, "actions": self._actions, "containers": containers, "warnings": self._warnings}
        waiting = [name for name, each in self._outcomes.items() if each.word == NOT_REACHED]
        lines = [*self._failure, *([f"Not reached: {', '.join(waiting)}."] if waiting and changed else [])]
        if self._plan and self._plan.reason:
            refused, reason = self._plan.refused, self._plan.reason
            who = f"{', '.join(refused)} {'was' if len(refused) == 1 else 'were'} refused"
            lines.append(f"{who if refused else 'The host is impaired'}: {reason}")
            result["impaired"] = reason
        if not lines:
            return {**result, "diff": self._diffs}
        # The fleet's summary shows the first line, so the logs come after all else.
        story = " ".join(f"{line.rstrip('.')}." for line in lines)
        return {**result, "failed": True, "msg": "\n".join([story, *self._logs])}


def _batched(groups: Sequence[Sequence[Step]]) -> Iterator[list[Step]]:
    """Joins neighbours that take nothing out of service, so that their watches overlap."""
    batch: list[Step] = []
    for group in groups:
        if any(step.disturbs or step.action is Action.REMOTE for step in group):
            yield from filter(None, (batch, list(group)))
            batch = []
        else:
            batch += group
        if batch and batch[-1].is_job:
            # It may make what a later container mounts.
            yield batch
            batch = []
    yield from filter(None, [batch])
