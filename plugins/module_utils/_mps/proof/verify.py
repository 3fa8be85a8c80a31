"""Runs the proof on this host, in containers that pass the same gate and get the same plan as any other."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from .. import config, locks, paths, values
from ..adapters import control, docker, nvml
from ..deploy import booking, own_tasks
from ..deploy.conflicts import UNCONFINED
from ..deploy.entry import Entry, Limits
from ..deploy.limits import Settings
from ..deploy.system import System
from ..errors import MpsError
from ..ledger import holders, leases
from ..ledger.holders import VISIBLE_DEVICES
from . import container, cuda_client, image, steps
from .container import NAME

_IMAGE = f"{NAME}:throwaway"
_LEAST_MIB = 64
_LEASE_SECONDS = 120
_LIST_TIMEOUT = 10.0


class Wish(NamedTuple):
    limits: Limits
    image: str
    user: str


def parse(given: Mapping[str, object]) -> Wish:
    read = values.Variables(given, "mps_verify_").read
    mib = read("memory", values.memory_mib, steps.DEFAULT_MIB)
    if mib < _LEAST_MIB:
        raise MpsError(f"mps_verify_memory must be at least {_LEAST_MIB} MiB, since CUDA's own context counts.")
    limits = Limits(mib, gpu=read("gpu", values.gpu, None))
    return Wish(limits, read("image", values.text, ""), read("user", values.text, ""))


def run(wish: Wish, pynvml_directory: str | None, *, check_mode: bool) -> dict[str, Any]:
    if config.load() is None and not nvml.has_gpu(pynvml_directory):
        return {"skipped": True, "msg": nvml.NO_GPU}
    if not docker.is_installed():
        raise MpsError("Docker is not installed, so no container can be verified.")
    if wish.image and docker.image(wish.image) is None:
        raise MpsError(f"mps_verify_image is {wish.image}, which this host does not have. Pull it first.")
    if check_mode:
        planned = _plan(wish, steps.room_for(wish.limits), None, pynvml_directory)
        return {"msg": f"would try a cap of {wish.limits.memory_mib} MiB on {planned['env'][VISIBLE_DEVICES]}"}

    directory = config.require().daemon.pipe_directory
    program = inspect.getsource(cuda_client)
    chosen = image.of_user(wish.image, program) if wish.image else image.of_host(_IMAGE, program)
    # One run at a time, so that whatever bears our name is ours to remove. Locking a directory leaves no file.
    with locks.locked(paths.ETC, os.O_RDONLY, "verify"):
        _sweep()
        return {"msg": steps.prove(functools.partial(_launch, wish, chosen, directory), wish.limits)}


def _plan(wish: Wish, limits: Limits, owner: str | None, pynvml_directory: str | None = None) -> Settings:
    options = {"name": NAME, "image": wish.image, "user": wish.user, "security_opts": [UNCONFINED]}
    entry = Entry(NAME, "started", options, limits)
    leasing = booking.Leasing(owner, _LEASE_SECONDS, check_mode=owner is None)
    settings: Settings = own_tasks.plan(System(pynvml_directory), [entry], leasing)["containers"][NAME]
    return settings


@contextmanager
def _launch(wish: Wish, chosen: image.Image, directory: str, limits: Limits) -> Iterator[steps.Subject]:
    with ExitStack() as stack:
        stack.callback(_sweep)
        settings = _plan(wish, limits, NAME)
        if chosen.archive:
            docker.import_image(chosen.name, chosen.archive)
        container_id, dialogue = stack.enter_context(container.running(chosen, settings, wish.user))
        leases.drop(NAME)

        def is_mps_client() -> bool:
            return any(docker.container_of(c.pid) == container_id for c in control.clients(directory, _LIST_TIMEOUT))

        yield steps.Subject(dialogue.ask, settings["env"][VISIBLE_DEVICES], is_mps_client)


def _sweep() -> None:
    """What this run has left, or one that was killed."""
    leases.drop(NAME)
    for left in holders.containers():
        if left.name == NAME and left.share:
            container.remove(left.id)
    if docker.image(_IMAGE):
        docker.remove_image(_IMAGE)
