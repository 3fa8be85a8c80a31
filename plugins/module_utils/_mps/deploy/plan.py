"""What a deploy has to do on this host, and in which order, from one look at it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from ..errors import MpsError
from ..ledger.accounts import Holding
from ..ledger.holders import Container, base_name
from . import booking, dependencies, followers, limits, namespaces, ordering, suspended
from .booking import Booked, Leasing, Ledger
from .compare import Comparison, keeps_share
from .entry import RUNNING_STATES, Entry
from .step import Action, Modules, Step
from .system import Setup, System

_OPT_IN = "mps_workloads_allow_disruption"


class Request(NamedTuple):
    """A list of entries and the role's variables. With `require_healthy`, any IMPAIRED check closes the gate."""

    entries: Sequence[Entry]
    group: str = "default"
    prune: bool = False
    min_uptime: float = 0.0
    allow_disruption: bool = False
    require_healthy: bool = False
    check_mode: bool = False


class Plan:
    """`steps` has the names that are not as the last deploy left them, and `pulls` those whose image must be pulled.

    `reason` says why the host must fail, and `refused` names the entries that stay as they are because of it.
    With an `owner`, the room that the plan gives out is leased for as long as that owner lives.
    """

    def __init__(self, system: System, request: Request, owner: str | None = None, *, pulled: bool = False) -> None:
        self._system = system
        self._request = request
        # Without an image, an entry cannot describe a whole container, so one that is to stop keeps what it has.
        self._entries = [
            entry._replace(mps=None, gpus=0) if entry.state == "stopped" and not entry.options.get("image") else entry
            for entry in request.entries
        ]
        self._needs = dependencies.resolve(self._entries)
        self.setup = booking.examine(system, self._entries, pulled=pulled)
        self.reason, self.refused = self._ask_gate(self.setup)
        with system.host_lock() if owner and self.setup else nullcontext():
            local = request.prune or not all(entry.is_remote for entry in self._entries)
            ledger = Ledger.read(system) if local else Ledger([], [])
            self._listed = ledger.containers
            self._comparison = Comparison(system, self._listed, request.group)
            self._widen_refusal()
            self._entries = [*self._pruned(), *self._entries]
            self._booked = self._book(ledger, Leasing(owner, check_mode=request.check_mode))
        drafts = list(filter(None, map(self._draft, self._entries)))
        self._drafts = {step.name: step for step in drafts}
        self.pulls = [step for step in drafts if self._comparison.must_pull(step)]
        self.steps = {step.name: step for step in drafts if not self._comparison.is_as_left(step)}

    @property
    def gpu_numbers(self) -> dict[str, int]:
        return {gpu.uuid: gpu.number for gpu in self.setup.inventory.gpus} if self.setup else {}

    def lacks_image(self, step: Step) -> bool:
        return self._comparison.lacks_image(step)

    def owner_of(self, container: Container) -> str | None:
        return self._comparison.owner(container)

    def complete(self, modules: Modules) -> list[list[Step]]:
        """The steps in groups that stand or fall together. docker_container finds a bad option now, with all intact."""
        # Where all is new, making the containers checks their options, before any of them has its name.
        all_new = all(step.action is Action.CREATE and not self._needs.get(name) for name, step in self.steps.items())
        for name, step in self.steps.items():
            if self._request.check_mode or not (all_new or step.action is Action.REMOTE):
                self.steps[name] = self._comparison.predict(step, modules)
        self._refuse_trespass()
        follows = followers.add(self.steps, self._drafts, self._listed, suspended.ids(self._system.root))
        for name, step in self.steps.items():
            running = (e.name for e in self._entries if e.state in RUNNING_STATES and not e.is_remote)
            awaited = set(self._needs.get(name, ())).intersection(running) if step.starts else ()
            self.steps[name] = step._replace(awaits=tuple(sorted(awaited)))
        return [[self.steps[name] for name in group] for group in self._order(follows)]

    def names(self) -> set[str]:
        """The names that the steps change or count on."""
        return {*self.steps, *dependencies.reach(self.steps, self._needs)}

    def _ask_gate(self, setup: Setup | None) -> tuple[str | None, list[str]]:
        on_gpu = [entry.name for entry in self._entries if entry.needs_gpu]
        shared = [entry.name for entry in self._entries if entry.needs_gpu and entry.mps]
        if setup and on_gpu and (reason := self._system.why_no_gpu(setup)):
            return reason, on_gpu
        if on_gpu and not self._system.docker.is_installed():
            return "Docker is not installed on this host", on_gpu
        if setup and shared and (reason := self._system.why_no_mps(setup, check_mode=self._request.check_mode)):
            return reason, shared
        reason = self._system.why_impaired() if self._request.require_healthy else None
        return reason, shared if reason else []

    def _widen_refusal(self) -> None:
        """Behind a closed gate, these stay too: what would start an MPS container, and what waits for one."""
        if not self.reason:
            return
        by_name = {container.name: container for container in self._listed}
        refused = dict.fromkeys(self.refused)
        for entry in self._entries:
            if (old := by_name.get(entry.name)) and entry.state in RUNNING_STATES:
                starts = [*namespaces.followers([old.id], self._listed), *([old] if keeps_share(entry, old) else [])]
                if any(container.is_mps for container in starts):
                    refused[entry.name] = None
        down = {name for name in refused if name not in by_name or not by_name[name].running}
        refused.update({e.name: None for e in self._entries if down & dependencies.reach([e.name], self._needs)})
        self.refused = list(refused)

    def _pruned(self) -> list[Entry]:
        kept = {entry.name for entry in self._entries}
        mine = (c.name for c in self._listed if c.share and self._comparison.owner(c) == self._request.group)
        gone = [name for name in mine if self._request.prune and name not in kept]
        return [Entry(name, "absent", {"name": name, "state": "absent"}) for name in gone]

    def _book(self, ledger: Ledger, leasing: Leasing) -> Booked | None:
        entries = [entry for entry in self._entries if entry.name not in self.refused and not entry.is_remote]
        if self.setup is None:
            return None
        own: dict[str, list[Container]] = {entry.name: [] for entry in entries}
        by_name = {entry.name: entry for entry in entries}
        for container in self._listed:
            entry = by_name.get(base_name(container.name))
            if entry and booking.gives_up(entry, container) and not keeps_share(entry, container):
                own[entry.name].append(container)
        wish = booking.Wish(entries, own, self._comparison.has_changed, self._request.allow_disruption, _OPT_IN)
        return booking.book(self._system, self.setup, ledger, wish, leasing)

    def _draft(self, entry: Entry) -> Step | None:
        if entry.name in self.refused:
            # A closed gate lets a container stop, but not change.
            return self._comparison.stop_only(entry)
        if self._booked is None or not entry.needs_gpu:
            return self._comparison.draft(entry, None, None)
        step = self._comparison.draft(entry, self._booked.shares[entry.name], self._booked.settings[entry.name])
        if step is None:
            return None
        step = step._replace(additions=self._booked.additions.get(entry.name, {}))
        if step.old is None or step.creates:
            return step
        if entry.name in self._booked.amiss:
            return step._replace(action=Action.REPLACE)
        kept = limits.kept(step.additions, step.old.labels, step.old.access.env)
        return step._replace(options=limits.merge(step.options, kept))

    def _refuse_trespass(self) -> None:
        group = self._request.group
        problems = [
            f"{step.name} belongs to the group {owner}, so the group {group} may not change it. "
            f"Choose another name, or first remove it with mps_workloads_group: {owner}."
            for step in self.steps.values()
            if step.old and step.action is not Action.JUDGE and (owner := self.owner_of(step.old)) not in {None, group}
        ]
        if problems:
            raise MpsError(" ".join(problems))

    def _order(self, follows: Mapping[str, list[str]]) -> list[list[str]]:
        booked = self._booked
        held = booked.held if booked else {}
        needs = {name: [*self._needs.get(name, ()), *follows.get(name, ())] for name in [*self._needs, *follows]}
        position = {entry.name: number for number, entry in enumerate(self._entries)}
        # A container that is only judged goes last, since what makes it well may be a later entry.
        steps = sorted(self.steps.values(), key=lambda s: (s.action is Action.JUDGE, position.get(s.name, 0)))
        moves = [
            ordering.Move(
                step.name,
                held.get(step.name, []),
                booked.shares.get(step.name) if booked else None,
                step.action is Action.REMOVE,
                dependencies.reach([step.name], needs),
                follows.get(step.name, ()),
            )
            for step in steps
        ]
        staying = [Holding(name, share) for name, shares in held.items() if name not in self.steps for share in shares]
        return ordering.groups(moves, [*booked.others, *staying] if booked else [], booked.capacity if booked else None)
