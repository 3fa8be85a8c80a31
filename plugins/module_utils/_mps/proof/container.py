"""The throwaway container. It lives as long as our connection to it, so it goes even if this process is killed."""

from __future__ import annotations

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from ..adapters import docker
from ..adapters.docker_types import Json
from ..deploy import drain
from ..deploy.limits import Settings
from ..errors import MpsError
from ..health import toolkit
from .dialogue import Dialogue
from .image import Image
from .users import User

_FRAME_HEADER = 8
_GRACE = 10.0


@contextmanager
def running(name: str, image: Image, settings: Settings, user: User) -> Iterator[tuple[str, Dialogue]]:
    """Its id, and the client in it."""
    with ExitStack() as stack:
        container = docker.create(name, _details(image, settings, user))
        stack.callback(remove, container)
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        stream = stack.enter_context(connection.makefile("rb"))
        dialogue = Dialogue(connection, lambda: _frame(stream))
        connection.connect(docker.SOCKET)
        request = f"POST /containers/{container}/attach?stream=1&stdin=1&stdout=1&stderr=1 HTTP/1.0"
        connection.sendall(f"{request}\r\nHost: docker\r\nContent-Length: 0\r\n\r\n".encode())
        while stream.readline().strip():
            pass
        try:
            docker.start(container)
        except MpsError as error:
            raise MpsError(toolkit.with_remedy(str(error))) from error
        try:
            yield container, dialogue
        finally:
            if not dialogue.end(_GRACE):
                drain.detach_for_stop(container, name)


def remove(container: str) -> None:
    docker.remove(container, volumes=True)


def _frame(stream: BinaryIO) -> bytes:
    return stream.read(int.from_bytes(stream.read(_FRAME_HEADER)[4:], "big"))


def _details(image: Image, settings: Settings, user: User) -> Json:
    """The plan's settings, which are in docker_container's terms, in the engine's."""

    def renamed(options: list[Settings]) -> list[Json]:
        return [{key.replace("_", ""): value for key, value in option.items()} for option in options]

    device_fields = ("PathOnHost", "PathInContainer", "CgroupPermissions")
    return {
        "Image": image.name,
        "Entrypoint": image.argv,
        "User": user.name,
        "Env": [f"{name}={value}" for name, value in {**image.env, **settings["env"]}.items()],
        "Labels": settings["labels"],
        "OpenStdin": True,
        "StdinOnce": True,
        "Healthcheck": {"Test": ["NONE"]},
        "HostConfig": {
            "AutoRemove": True,
            "NetworkMode": "none",
            "UsernsMode": "host" if user.of_host else "",
            "SecurityOpt": settings["security_opts"],
            # The engine reads a field's name in any letter case.
            "Mounts": renamed(settings["mounts"]),
            "DeviceRequests": renamed(settings["device_requests"]),
            "Devices": [dict(zip(device_fields, device.split(":"))) for device in settings["devices"]],
        },
    }
