"""Starts the proof's containers. They pass the same gate and get the same plan as any other."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..adapters import control, docker
from ..config import Config
from ..deploy import booking, own_tasks, suspended
from ..deploy.conflicts import UNCONFINED
from ..deploy.entry import Entry, Limits
from ..deploy.limits import Settings
from ..deploy.system import Setup, System
from ..errors import MpsError, NoRoomError
from ..ledger import holders, leases
from ..ledger.holders import VISIBLE_DEVICES, Container
from . import container, cuda_client, image, steps, users
from .dialogue import SilentError

NAME = holders.THROWAWAY

_IMAGE = f"{NAME}:throwaway"
_LEASE_SECONDS = 120
_LIST_TIMEOUT = 10.0


class _ProofSystem(System):
    def read_setup(self) -> Setup:
        """The proof needs no earlier proof, and picks its own user."""
        return super().read_setup()._replace(proofs={}, serves_one_user=False)

    def containers(self) -> list[Container]:
        """The proof may use the room of suspended containers, which nobody resumes while its lock is held."""
        resting = suspended.ids(self.root)
        return [each for each in super().containers() if each.running or not each.is_mps or each.id not in resting]


class Launcher:
    """A launcher for steps.prove, for one thread or several. Use it in a `with` block, under the proof's lock.

    Without `image_name` the image is made of the host's Python, and without `user` it is one that need not wait.
    """

    def __init__(self, config: Config, image_name: str = "", user: str = "") -> None:
        self._directory = config.daemon.pipe_directory
        self._image_name, self._user = image_name, user
        self._image: image.Image | None = None
        self._importing = threading.Lock()

    def __enter__(self) -> Launcher:
        _sweep()
        return self

    def __exit__(self, *_exception: object) -> None:
        # The outcome matters more, and the next run sweeps again.
        with suppress(MpsError, OSError):
            _sweep()

    @contextmanager
    def __call__(self, limits: Limits) -> Iterator[steps.Subject]:
        name = NAME if limits.gpu is None else f"{NAME}-{limits.gpu[:12]}"
        with ExitStack() as stack:
            stack.callback(leases.drop, name)
            settings = plan(name, limits, owner=name)
            user = users.choose(self._user, self._directory)
            container_id, dialogue = stack.enter_context(container.running(name, self._provide_image(), settings, user))
            leases.drop(name)

            def is_mps_client() -> bool:
                clients = control.clients(self._directory, _LIST_TIMEOUT)
                return any(docker.container_of(client.pid) == container_id for client in clients)

            def ask(*request: object) -> object:
                try:
                    return dialogue.ask(*request)
                except SilentError:
                    # Another user's client may have come first after all.
                    users.refuse_to_wait(user, self._directory)
                    raise

            yield steps.Subject(ask, settings["env"][VISIBLE_DEVICES], is_mps_client)

    def _provide_image(self) -> image.Image:
        """Only once a GPU has room, since making one takes longer than all else."""
        with self._importing:
            if self._image is None:
                program = inspect.getsource(cuda_client)
                made = image.of_user(self._image_name, program) if self._image_name else image.of_host(_IMAGE, program)
                if made.archive:
                    docker.import_image(made.name, made.archive)
                self._image = made
            return self._image


def plan(name: str, limits: Limits, owner: str | None, pynvml_directory: str | None = None) -> Settings:
    """Without an owner, the plan is only looked at."""
    entry = Entry(name, "started", {"name": name, "security_opts": [UNCONFINED]}, limits)
    leasing = booking.Leasing(owner, _LEASE_SECONDS, check_mode=owner is None)
    settings: Settings = own_tasks.plan(_ProofSystem(pynvml_directory), [entry], leasing)["containers"][name]
    return settings


def has_room(gpu: str) -> bool:
    """Whether the ledger has room for the default proof now. Any other obstacle is for the proof itself to name."""
    try:
        plan(NAME, steps.room_for(Limits(steps.DEFAULT_MIB, gpu=gpu)), None)
    except MpsError as error:
        return not isinstance(error, NoRoomError)
    return True


def _sweep() -> None:
    """What this run has left, or one that was killed."""
    for owner in {lease.owner for lease in leases.load() if lease.owner.startswith(NAME)}:
        leases.drop(owner)
    for left in holders.containers():
        if left.is_throwaway:
            container.remove(left.id)
    if docker.image(_IMAGE):
        docker.remove_image(_IMAGE)
