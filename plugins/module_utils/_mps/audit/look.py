"""One look at the host: what each container and each GPU has, against what was promised."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .. import launch
from ..adapters import control, docker
from ..adapters.nvml import Inventory
from ..config import Config
from ..deploy import conflicts, deployed, suspended
from ..errors import MpsError
from ..health.checks import DaemonCheck
from ..health.jobs import View
from ..health.status import SEVERAL
from ..ledger import accounts, holders
from ..ledger.accounts import Holding, Usage
from ..ledger.holders import Container
from ..ledger.share import Share
from . import findings, services, users
from .findings import Found
from .services import Crashes

# No verdict waits for the audit, so a healthy daemon on a busy host gets longer than a probe allows.
_PATIENCE = 10.0


class Look:
    """`ours` are the containers with a share or an entry, but for those of a change or of the proof."""

    def __init__(
        self, config: Config, containers: Sequence[Container], inventory: Inventory, crashes: Mapping[str, Crashes]
    ) -> None:
        self._config = config
        self.containers = containers
        self.inventory = inventory
        self.usage = holders.usage(inventory)
        self.names = {container.id: container.name for container in containers}
        notes = deployed.load()
        # A note of release 0.1.0 has no id.
        noted = [c for c in containers if c.name in notes and notes[c.name].get("id", c.id) == c.id]
        self._states = {c.id: deployed.wanted_state(notes[c.name], c) for c in noted}
        self._states.update(dict.fromkeys(suspended.ids(), "stopped"))
        self.ours = [c for c in containers if (c.share or c.id in self._states) and not c.is_transient]
        self._shares = {container.id: share for container in self.ours if (share := container.share)}
        self.clients = [container for container in self.ours if container.is_mps and container.running]
        now = time.time()
        self.crashes = {c.id: crashes.get(c.id, Crashes()).after(c, now) for c in self.ours if c.restart_count}

    def judge(self, view: View) -> list[Found]:
        return [*self._of_containers(view), *self._of_gpus()]

    def _of_containers(self, view: View) -> Iterator[Found]:
        constraints = conflicts.Constraints.of(self._config, self.inventory, selinux=docker.confines_with_selinux())
        attached = self._attachments(view)
        started = launch.load()
        hanging = self._hanging(attached.now or ()) if started and not started.multiuser else {}
        usage: dict[str | None, list[Usage]] = defaultdict(list)
        for use in self.usage:
            usage[use.container_id].append(use)
        pids: dict[str | None, list[int]] = defaultdict(list)
        for pid in attached.ever:
            pids[docker.container_of(pid)].append(pid)

        for container in self.ours:
            key, state = container.id, self._states.get(container.id)
            reasons = services.judge(container, state, self.crashes.get(key, Crashes()))
            share = self._shares.get(key)
            if share and (container.running or services.should_run(container, state)):
                wrong = self._differences(container, share, usage[key], constraints)
                if wrong := [*wrong, *filter(None, [hanging.get(key)])]:
                    reasons[findings.MISCONFIGURED] = "; also, ".join(wrong)
            if share and container.is_mps and container.running:
                reasons.update(findings.judge(share, usage[key], pids[key], attached))
            yield from (Found(container.name, kind, reason) for kind, reason in reasons.items())

    def _hanging(self, clients: Iterable[int]) -> dict[str, str]:
        # The proof may run as any user, and is gone in a moment.
        throwaway = {container.id for container in self.containers if container.is_throwaway}
        return users.judge(self.clients, [pid for pid in clients if docker.container_of(pid) not in throwaway])

    def _differences(
        self, container: Container, share: Share, usage: Sequence[Usage], constraints: conflicts.Constraints
    ) -> list[str]:
        misplaced = findings.misplaced(share, usage, self.inventory, self._config.daemon.gpus)
        if not set(share.gpus) <= {gpu.uuid for gpu in self.inventory.gpus}:
            # Nothing tells any more which device node was its GPU's.
            return misplaced
        return [*misplaced, *conflicts.of_container(container, share, constraints)]

    def _attachments(self, view: View) -> findings.Attachments:
        ever = {int(pid): server for pid, server in view.data.get(DaemonCheck.key, {}).get("attached", {}).items()}
        if not self.clients or not (self.usage or ever):
            return findings.Attachments(None, None, ever)
        timeout = max(self._config.thresholds.timeout, _PATIENCE * view.healthy)
        try:
            servers, clients = control.attachments(self._config.daemon.pipe_directory, timeout)
        except control.ControlError as error:
            if view.healthy:
                # Judging without the daemon's word would clear a SERVER_LOST on a host that reads OK.
                raise MpsError(f"mps control daemon probe {error}") from error
            return findings.Attachments(None, None, ever)
        return findings.Attachments({client.pid for client in clients}, servers, ever)

    def _of_gpus(self) -> Iterator[Found]:
        promised = [Holding(self.names[key], share, key) for key, share in self._shares.items()]
        # One of ours that strays onto another GPU has its own finding.
        with_share = {container.id for container in self.containers if container.share}
        outside = [use for use in self.usage if use.container_id not in with_share]
        strangers = [c for c in self.containers if c.running and c.id not in with_share]
        named = {container.id: holders.named_gpus(container.access, self.inventory) for container in strangers}
        for account in accounts.accounts(self.inventory.gpus, promised, outside):
            claimants = [key for key, gpus in named.items() if account.gpu.uuid in gpus]
            for name, reason in findings.intruders(account, claimants, self.names):
                yield Found(name, findings.INTRUDER, reason)

        # While a deploy swaps two containers, the stopped ones hold the same room as the new ones.
        running = {container.id for container in self.ours if container.running}
        for account in accounts.accounts(self.inventory.gpus, [h for h in promised if h.container_id in running], []):
            if overcommitted := findings.overcommitted(account):
                yield Found(SEVERAL, findings.OVERCOMMITTED, overcommitted)
