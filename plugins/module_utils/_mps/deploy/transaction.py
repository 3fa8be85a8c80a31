"""Takes a group of containers from old to new, or back. The caller holds their names.

The new containers are made while the old ones still serve. An old one is then parked, not removed, until every new one
has passed. The record is written before each thing that could not be told afterwards from the containers alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ..errors import MpsError
from ..ledger.holders import NEXT, PARKED, Container
from . import dependencies, lifecycle, limits, namespaces, settle, watch
from .outcome import PUT_BACK, UNKNOWN, Outcome, observed
from .record import Member, Record
from .step import Action, Modules, Step
from .system import System
from .watch import Watch

_NEXT_OWNER = "The reporter or the next deploy goes on from there."


class Transaction:
    """After `run`, `outcomes` has each container that was reached, and `failure` says what went wrong, if anything."""

    def __init__(self, system: System, modules: Modules, steps: Sequence[Step], min_uptime: float) -> None:
        self._system = system
        self._modules = modules
        self._steps = steps
        self._min_uptime = min_uptime
        self._record = Record([_member(step) for step in steps])
        self._saved: Record | None = None
        self._reached: set[str] = set()
        self._started: set[str] = set()
        self._failed: set[str] = set()
        self._watches: list[Watch] = []
        # Each container as it was right after its step, before anyone else could change it.
        self.left: dict[str, Container] = {}
        self.outcomes: dict[str, Outcome] = {}
        self.failure: list[str] = []
        self.logs: list[str] = []
        self.warnings: list[str] = []

    def run(self) -> None:
        try:
            self._change()
            # This is the commit. Before it any owner undoes the change, and after it any owner finishes it.
            self._save(self._record._replace(passed=True))
        except (MpsError, OSError) as error:
            if isinstance(error, watch.FailedError):
                self._blame(error)
            self.failure.append(str(error))
            self._go_back()
        else:
            self._finish()

    @property
    def passed(self) -> bool:
        return self._record.passed

    def keeps(self, step: Step) -> bool:
        """Whether the step's container stays after a failure, although it has not passed."""
        return (
            not step.parks and step.name in self.outcomes and (step.old is not None or self.outcomes[step.name].changed)
        )

    def _change(self) -> None:
        names = set(self._record.names)
        for step in self._steps:
            # Nothing is stopped for a container that could not start afterwards.
            with self._about(step):
                self._await([name for name in step.awaits if name not in names])
        if gated := next((step for step in self._steps if step.is_mps and (step.starts or step.creates)), None):
            with self._about(gated):
                lifecycle.pass_gate(self._system)
        self._save(self._record)
        for step in self._steps:
            if step.creates and not _comes_late(step, names):
                with self._about(step):
                    self._create(step)
        for step in reversed(self._steps):
            if step.disturbs:
                with self._about(step):
                    self._make_way(step)
        for step in self._steps:
            with self._about(step):
                self._await([name for name in step.awaits if name in names])
                self._reached.add(step.name)
                self._bring_up(step)
        watch.until_well(self._system, self._watches)

    def _create(self, step: Step) -> None:
        if step.old is None or not step.copies:
            image = step.options.get("image") or (step.old and step.old.image_id)
            answer = step._replace(options=limits.merge(step.options, step.additions)).call(
                self._modules, name=step.name + NEXT, image=image, state="present", pull="never", recreate=True
            )
            self.warnings += answer.warnings
            new = answer.container_id
        else:
            new = self._system.docker.copy(step.old.id, step.name + NEXT, self._successors(step.old))
        self._record = self._record.noting(step.name, new=new)

    def _successors(self, follower: Container) -> dict[str, str]:
        """The id of the new container for each provider of this one that is being replaced."""
        olds = [step.old for step in self._steps if step.old]
        found = {reference: namespaces.find(reference, olds) for reference in follower.providers}
        return {ref: new for ref, old in found.items() if old and (new := self._member(old.name).new)}

    def _make_way(self, step: Step) -> None:
        docker, old = self._system.docker, self._system.inspect(step.old and step.old.id)
        if old is None or (old.auto_remove and step.action is Action.RESTART):
            return
        vanishes = old.auto_remove and old.running
        if vanishes and step.action is Action.REPLACE:
            copy = docker.copy(old.id, step.name + PARKED, {})
            self._save(self._record.noting(step.name, touched=True, old=copy, original=old.id))
        self._save(self._record.noting(step.name, touched=True))
        if old.running:
            self.warnings += lifecycle.stop(self._system, old, step.stopping)
        if vanishes:
            docker.remove(old.id)
        elif step.parks:
            lifecycle.set_aside(self._system, old, step.name + PARKED)

    def _bring_up(self, step: Step) -> None:
        if step.creates:
            if not self._member(step.name).new:
                self._create(step)
            self._save(self._record)
            self._system.docker.rename(str(self._member(step.name).new), step.name)
        if step.updates:
            self.warnings += step.update(self._modules).warnings
        container = self._system.inspect(self._member(step.name).new or self._member(step.name).old)
        if container is None and step.should_run:
            raise MpsError("someone else has removed its container. Deploy again")
        if container is None or step.action is Action.REMOVE:
            return
        if step.starts:
            self.warnings += lifecycle.restart(self._system, container, step.stopping)
            self._started.add(step.name)
        if step.should_run:
            container = self._begin_watch(step, container)
        self.left[step.name] = container

    def _begin_watch(self, step: Step, container: Container) -> Container:
        paused = step.flag("paused", default=container.status == "paused")
        if paused != (container.status == "paused" and not step.starts):
            self._system.docker.set_paused(container.id, paused=paused)
        if step.starts or step.action is Action.UPDATE:
            container = self._system.inspect(container.id) or container
        # Docker counts restarts from each start by hand.
        since = container._replace(restart_count=0) if step.starts else container
        if step.is_job and (step.starts or container.running):
            try:
                watch.until_well(self._system, [Watch(since, is_job=True)])
            finally:
                if step.flag("cleanup", default=False):
                    self._system.docker.remove(container.id, volumes=not self._member(step.name).keep_volumes)
        elif not step.is_job:
            must_stay_up = self._member(step.name).was_running and step.starts
            self._watches.append(Watch(since, self._min_uptime, must_stay_up, patience=step.patience))
        return container

    def _await(self, names: Sequence[str]) -> None:
        """Until these are up, and healthy if they have a check."""
        needed = filter(None, map(self._system.named, names))
        patience = {each.container.name: each.patience for each in self._watches}
        try:
            watch.until_well(self._system, [Watch(each, patience=patience.get(each.name)) for each in needed])
        except watch.FailedError as error:
            self._blame(error)
            raise MpsError(f"it depends on {', '.join(error.faults)}, and {error}") from None

    def _blame(self, error: watch.FailedError) -> None:
        self._failed.update(error.faults)
        self.logs += error.logs

    def _finish(self) -> None:
        self.outcomes = {step.name: Outcome(step.action.value) for step in self._steps}
        try:
            settle.finish(self._system, self._record)
        except (MpsError, OSError) as error:
            parked = ", ".join(step.name + PARKED for step in self._steps if step.parks)
            self.failure.append(
                f"The change stands, but {parked or 'its record'} could not be removed yet: {error}. {_NEXT_OWNER}"
            )

    def _go_back(self) -> None:
        try:
            told = settle.undo(self._system, self._record)
        except (MpsError, OSError) as error:
            told = {}
            self.failure.append(f"The way back stopped half-way: {error}. {_NEXT_OWNER}")
        self.failure += told.values()
        for step in self._steps:
            member = self._member(step.name)
            if member.touched or step.name in self._reached or step.name in self._failed:
                self.outcomes[step.name] = Outcome(self._observe(step, member), step.name in self._failed)

    def _observe(self, step: Step, member: Member) -> str:
        """What became of a container in a change that failed, by a look at it."""
        acted = member.touched or (step.name in self._reached and step.action is not Action.JUDGE)
        if not acted:
            return Action.JUDGE.value
        with suppress(MpsError):
            now = self._system.named(step.name)
            if now is None and self._system.named(step.name + PARKED):
                return Action.STOP.value
            if now and member.parks and member.touched and now.id != member.new:
                return PUT_BACK if now.running == member.was_running else Action.STOP.value
            if now is None and step.old is None and step.name in self._started:
                # It ran, and is gone again.
                return Action.CREATE.value
            return observed(step.old, now)
        return UNKNOWN

    def _member(self, name: str) -> Member:
        return next(member for member in self._record.members if member.name == name)

    def _save(self, record: Record) -> None:
        if record != self._saved:
            record.save(self._system.root)
        self._record = self._saved = record

    @contextmanager
    def _about(self, step: Step) -> Iterator[None]:
        """Names the container in an error."""
        try:
            yield
        except watch.FailedError:
            raise
        except lifecycle.GateClosedError as error:
            self._failed.add(step.name)
            what = "was not started" if step.name in self._reached else "left as it was"
            raise MpsError(f"{step.name} {what}: {error}") from None
        except MpsError as error:
            self._failed.add(step.name)
            raise MpsError(f"{step.name}: {error}") from None


def _member(step: Step) -> Member:
    member = Member.of(step.name, step.old)._replace(keep_volumes=step.flag("keep_volumes", default=True))
    # A new container's options are unchecked until it is made, and then it has its own way to stop.
    return member._replace(parks=step.parks, stopping=step.stopping) if step.old else member


def _comes_late(step: Step, names: set[str]) -> bool:
    """Whether it can be made only once another container of its group has been."""
    return step.copies or not names.isdisjoint(dependencies.references(step.options))
