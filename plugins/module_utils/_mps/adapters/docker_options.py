"""What a container would get from docker_container's options, in the terms of one that exists. Pure rules."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .. import values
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
    return read_requests(options, {**image.env, **env})._replace(
        privileged=values.boolean(options.get("privileged") or False, "privileged"),
        mounts=(*own, *(mount for mount in given if mount.target.rstrip("/") not in taken)),
        device_rules=tuple(map(str, options.get("device_cgroup_rules") or [])),
        security_opts=tuple(map(str, options.get("security_opts") or [])),
        pid_mode=str(options.get("pid_mode") or ""),
        ipc_mode="" if ipc_mode == "private" else ipc_mode,
        shm_bytes=_bytes(options.get("shm_size")),
    )


def read_requests(options: Mapping[str, Any], env: Mapping[str, str]) -> Access:
    """Only what the options ask of the GPUs. What is malformed is left for docker_container to refuse."""
    given = options.get("device_requests")
    requests = (_request(each) for each in (given if isinstance(given, list) else []) if isinstance(each, Mapping))
    devices = tuple(device.partition(":")[0] for device in values.words(options.get("devices")))
    return Access(tuple(filter(None, requests)), devices, str(options.get("runtime") or ""), env=env)


def variables(options: Mapping[str, Any], env_file: str) -> dict[str, str]:
    """Those of the file's text, and over them those of `env`. docker_container also reads `A=1 B=2` as an env."""
    env = options.get("env") or {}
    lines = [line.strip() for line in env_file.split("\n") if not line.startswith("#")]
    lines += re.split(r"[\s,]+", env) if isinstance(env, str) else []
    return {**dict(line.split("=", 1) for line in lines if "=" in line), **(env if isinstance(env, Mapping) else {})}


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
    count = int(request["count"]) if re.fullmatch(r"-?[0-9]{1,9}", str(request.get("count"))) else 0
    ids, capabilities = values.words(request.get("device_ids")), values.words(request.get("capabilities"))
    return gpu_request(str(request.get("driver") or ""), count, ids, [capabilities])


def _bytes(size: object) -> int:
    """To docker_container a bare number is bytes."""
    if not size:
        return 0
    return int(str(size)) if str(size).isdecimal() else values.memory_mib(size, "shm_size") << 20
