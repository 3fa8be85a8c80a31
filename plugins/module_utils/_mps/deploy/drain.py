"""Detaches MPS clients. Killing one that has work in flight can fault the server, and with it its neighbours."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import config
from ..adapters import control, docker
from ..errors import MpsError
from ..ledger import holders

_LIST_TIMEOUT = 3.0
_TERMINATE_TIMEOUT = 20.0


class Drained(NamedTuple):
    clients: list[dict[str, Any]]
    failures: list[str]


def detach(names: Mapping[str, str], *, everyone: bool = False, check_mode: bool = False) -> Drained:
    """The clients of these containers, named by their ids, or with `everyone` all of the daemon's."""
    drained = Drained([], [])
    try:
        directory = config.require().daemon.pipe_directory
        for client in control.clients(directory, _LIST_TIMEOUT):
            name = names.get(docker.container_of(client.pid) or "")
            if name is None and not everyone:
                continue
            answer = "0" if check_mode else control.terminate(directory, client, _TERMINATE_TIMEOUT)
            if answer == "0":
                drained.clients.append({"pid": client.pid, "server": client.server, "container": name})
            elif client in control.clients(directory, _LIST_TIMEOUT):
                drained.failures.append(f'client {client.pid} of {name or "the host"} answered "{answer}"')
    except control.ControlError as error:
        drained.failures.append(f"mps control daemon probe {error}")
    except MpsError as error:
        drained.failures.append(str(error))
    return drained


def detach_named(wanted: list[str] | None, *, check_mode: bool) -> Drained:
    """This is mps_drain. None means every client, in a container or not."""
    config.require()
    names = {container.id: container.name for container in holders.containers_if_running()}
    if unknown := sorted(set(wanted or []) - set(names.values())):
        raise MpsError(f"There is no container named {', '.join(unknown)}, so nothing was drained.")
    chosen = {key: name for key, name in names.items() if wanted is None or name in wanted}
    return detach(chosen, everyone=wanted is None, check_mode=check_mode)


def detach_for_stop(container_id: str, name: str) -> list[str]:
    """A daemon that cannot help does not block a stop. The result holds a warning for each failure."""
    return [f"{name} was stopped without being drained: {why}" for why in detach({container_id: name}).failures]
