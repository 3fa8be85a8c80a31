"""What a container would get from docker_container's options, in the terms of one that exists. Pure rules."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .. import values
from ..errors import MpsError
from .docker_types import Access, GpuRequest, Image, Mount, gpu_request

_LISTS = ("mounts", "volumes", "volumes_from", "tmpfs", "devices", "device_requests", "device_cgroup_rules")
_SHAPES = {"env": dict, "labels": dict, **dict.fromkeys((*_LISTS, "security_opts"), list)}
_LISTS_OF_MAPPINGS = ("mounts", "device_requests")


def misshapen(options: Mapping[str, Any]) -> list[str]:
    """Why `read_access` cannot read these options. docker_container would guess at some, and so might differ."""
    wrong = [
        f"{key} must be a {'mapping' if shape is dict else 'list'}"
        for key, shape in _SHAPES.items()
        if not isinstance(options.get(key) or shape(), shape)
    ]
    return wrong + [
        f"each entry of {key} must be a mapping"
        for key in _LISTS_OF_MAPPINGS
        if isinstance(options.get(key), list) and not all(isinstance(item, Mapping) for item in options[key])
    ]


def read_access(
    options: Mapping[str, Any], env: Mapping[str, str], image: Image | None, inherited: Sequence[Mount] = ()
) -> Access:
    """`env` is what `variables` gives. `inherited` are the mounts of the containers in `volumes_from`."""
    image = image or Image("")
    own = list(mounts(options))
    # Docker passes over these where the container has a mount of its own.
    given = [*inherited, *(Mount("", target) for target in image.volumes)]
    taken = {mount.target.rstrip("/") for mount in own}
    ipc_mode = str(options.get("ipc_mode") or "")
    return Access(
        requests=tuple(filter(None, map(_request, options.get("device_requests") or []))),
        devices=tuple(str(device).partition(":")[0] for device in options.get("devices") or []),
        runtime=str(options.get("runtime") or ""),
        privileged=values.boolean(options.get("privileged") or False, "privileged"),
        env={**image.env, **env},
        mounts=(*own, *(mount for mount in given if mount.target.rstrip("/") not in taken)),
        device_rules=tuple(map(str, options.get("device_cgroup_rules") or [])),
        security_opts=tuple(map(str, options.get("security_opts") or [])),
        pid_mode=str(options.get("pid_mode") or ""),
        ipc_mode="" if ipc_mode == "private" else ipc_mode,
        shm_bytes=_bytes(options.get("shm_size")),
    )


def variables(options: Mapping[str, Any], env_file: str) -> dict[str, str]:
    """Those of the file's text, and over them those of `env`."""
    lines = (line.strip() for line in env_file.split("\n") if not line.startswith("#"))
    filed = dict(line.partition("=")[::2] for line in lines if line)
    # Docker gets NAME=value, and so takes a name to end at its first `=`.
    given = (f"{name}={value}" for name, value in (options.get("env") or {}).items())
    return {**filed, **dict(variable.partition("=")[::2] for variable in given)}


def mounts(options: Mapping[str, Any]) -> Iterator[Mount]:
    for mount in options.get("mounts") or []:
        # The local volume driver can bind a path of the host, too.
        volume = mount.get("volume_options")
        source = (volume.get("device") if isinstance(volume, Mapping) else None) or mount.get("source")
        read_only = values.boolean(mount.get("read_only") or False, "read_only in mounts")
        yield Mount(str(source) if str(source).startswith("/") else "", str(mount.get("target")), read_only)
    for volume in options.get("volumes") or []:
        first, second, mode, *_rest = [*str(volume).split(":"), "", ""]
        if not second.startswith("/"):
            yield Mount("", first)
        else:
            is_path = first.startswith(("/", ".", "~"))
            yield Mount(os.path.abspath(os.path.expanduser(first)) if is_path else "", second, "ro" in mode.split(","))
    for tmpfs in options.get("tmpfs") or []:
        yield Mount("", str(tmpfs).partition(":")[0])


def _request(request: Mapping[str, Any]) -> GpuRequest | None:
    count = str(request.get("count") or 0)
    if not re.fullmatch(r"-?[0-9]{1,9}", count):
        raise MpsError("count in device_requests must be a whole number.")
    ids, capabilities = values.words(request.get("device_ids")), values.words(request.get("capabilities"))
    return gpu_request(str(request.get("driver") or ""), int(count), ids, [capabilities])


def _bytes(size: object) -> int:
    """To docker_container a bare number is bytes."""
    if not size:
        return 0
    return int(str(size)) if str(size).isdecimal() else values.memory_mib(size, "shm_size") << 20
