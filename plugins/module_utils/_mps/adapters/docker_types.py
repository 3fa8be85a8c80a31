"""Containers and images in our own terms, read from the engine's JSON. Pure rules."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

Json = dict[str, Any]

# How a container names the one whose namespace it shares, as in `network_mode: container:model`.
SHARING = "container:"
NAMESPACE_FIELDS = ("NetworkMode", "PidMode", "IpcMode")

_LIVE_STATES = ("running", "restarting", "paused")
_DEFAULT_IPC_MODES = ("private", "shareable")
_NVIDIA_CAPABILITIES = frozenset(("gpu", "nvidia", "compute", "compat32", "graphics", "utility", "video", "display"))


class RestartPolicy(NamedTuple):
    name: str = "no"
    retries: int = 0


class GpuRequest(NamedTuple):
    """A request for NVIDIA's GPUs, as `--gpus` or a CDI name makes it. A negative `number` asks for all."""

    driver: str
    number: int
    ids: tuple[str, ...]


class Mount(NamedTuple):
    """`source` is a path on the host, and empty for a tmpfs or a volume that Docker keeps."""

    source: str
    target: str
    read_only: bool = False


class Access(NamedTuple):
    """The settings that decide which GPUs a container gets, and whether its limits hold.

    `devices` are paths on the host. `ipc_mode` and `shm_bytes` are empty where the engine's defaults may be at work.
    """

    requests: tuple[GpuRequest, ...] = ()
    devices: tuple[str, ...] = ()
    runtime: str = ""
    privileged: bool = False
    env: Mapping[str, str] = {}
    mounts: tuple[Mount, ...] = ()
    device_rules: tuple[str, ...] = ()
    security_opts: tuple[str, ...] = ()
    pid_mode: str = ""
    ipc_mode: str = ""
    shm_bytes: int = 0


class Container(NamedTuple):
    """`providers` are the ids or names of the containers whose namespaces it shares.

    `health` is None without a health check. `settings` is a text that changes with all that docker_container compares.
    """

    id: str
    name: str
    status: str
    labels: Mapping[str, str] = {}
    image_id: str = ""
    pid: int = 0
    started_at: float = 0.0
    exit_code: int = 0
    error: str = ""
    health: str | None = None
    restart_count: int = 0
    restart_policy: RestartPolicy = RestartPolicy()
    auto_remove: bool = False
    user: str = ""
    tty: bool = False
    providers: tuple[str, ...] = ()
    access: Access = Access()
    settings: str = ""
    health_output: str = ""
    oom_killed: bool = False

    @property
    def running(self) -> bool:
        """Also while it is paused, or Docker is about to start it again."""
        return self.status in _LIVE_STATES

    @property
    def is_out_of_retries(self) -> bool:
        return 0 < self.restart_policy.retries <= self.restart_count


class Image(NamedTuple):
    id: str
    user: str = ""
    labels: Mapping[str, str] = {}
    env: Mapping[str, str] = {}
    volumes: tuple[str, ...] = ()


def read_container(raw: Json) -> Container:
    state, config, host = raw["State"], raw["Config"], raw["HostConfig"]
    policy = host.get("RestartPolicy") or {}
    modes = (host.get(field) or "" for field in NAMESPACE_FIELDS)
    networks = {
        name: [network.get(key) for key in ("IPAMConfig", "Aliases", "Links", "MacAddress")]
        for name, network in (raw["NetworkSettings"]["Networks"] or {}).items()
    }
    return Container(
        id=raw["Id"],
        name=raw["Name"].lstrip("/"),
        status=state["Status"],
        labels=config["Labels"] or {},
        image_id=raw["Image"],
        pid=state["Pid"],
        started_at=_seconds(state["StartedAt"]),
        exit_code=state["ExitCode"],
        error=state["Error"],
        health=(state.get("Health") or {}).get("Status"),
        restart_count=raw["RestartCount"],
        restart_policy=RestartPolicy(policy.get("Name") or "no", policy.get("MaximumRetryCount") or 0),
        auto_remove=host["AutoRemove"],
        user=config["User"],
        tty=config["Tty"],
        providers=tuple(dict.fromkeys(mode.removeprefix(SHARING) for mode in modes if mode.startswith(SHARING))),
        access=read_access(host, config["Env"], raw["Mounts"] or []),
        settings=json.dumps([raw["Id"], config, host, state["Status"], networks], sort_keys=True),
        health_output=((state.get("Health") or {}).get("Log") or [{}])[-1].get("Output", ""),
        oom_killed=bool(state.get("OOMKilled")),
    )


def read_access(host: Json, env: list[str] | None, mounted: Sequence[Json] = ()) -> Access:
    """`mounted` is the container's own list, which also has what `volumes_from` and the image have added."""
    requests = (
        gpu_request(request["Driver"], request["Count"], request["DeviceIDs"] or (), request["Capabilities"] or ())
        for request in host.get("DeviceRequests") or []
    )
    # The local volume driver can bind a path of the host, too.
    volume_options = {
        mount["Target"]: (((mount.get("VolumeOptions") or {}).get("DriverConfig") or {}).get("Options") or {})
        for mount in host.get("Mounts") or []
    }
    mounts = [
        Mount(
            m["Source"] if m["Type"] == "bind" else volume_options.get(m["Destination"], {}).get("device", ""),
            m["Destination"],
            not m["RW"],
        )
        for m in mounted
    ]
    ipc_mode = host.get("IpcMode") or ""
    return Access(
        requests=tuple(filter(None, requests)),
        devices=tuple(device["PathOnHost"] for device in host.get("Devices") or []),
        runtime=host.get("Runtime") or "",
        privileged=bool(host.get("Privileged")),
        env=_variables(env),
        mounts=(*mounts, *(Mount("", target) for target in host.get("Tmpfs") or {})),
        device_rules=tuple(host.get("DeviceCgroupRules") or ()),
        security_opts=tuple(host.get("SecurityOpt") or ()),
        pid_mode=host.get("PidMode") or "",
        ipc_mode="" if ipc_mode in _DEFAULT_IPC_MODES else ipc_mode,
    )


def gpu_request(
    driver: str, count: int, ids: Sequence[str], capabilities: Iterable[Sequence[str]]
) -> GpuRequest | None:
    """None for a request for other devices. Without a driver's name, Docker picks one by the capabilities."""
    by_capability = any(_NVIDIA_CAPABILITIES.intersection(together) for together in capabilities)
    if driver == "nvidia" or (not driver and by_capability) or any("nvidia.com/" in name for name in ids):
        return GpuRequest(driver, count, tuple(ids))
    return None


def read_image(raw: Json) -> Image:
    config = raw.get("Config") or {}
    user, labels, volumes = config.get("User") or "", config.get("Labels") or {}, config.get("Volumes") or ()
    return Image(raw["Id"], user, labels, _variables(config.get("Env")), tuple(volumes))


def _variables(env: list[str] | None) -> dict[str, str]:
    return dict(variable.partition("=")[::2] for variable in env or [])


def _seconds(timestamp: str) -> float:
    """Since the epoch, or 0 for a container that has never started. The engine writes UTC with nanoseconds."""
    # A tick that inspects no container has no use for this import.
    import calendar

    whole, _dot, fraction = timestamp.rstrip("Z").partition(".")
    fields = whole.replace("T", "-").replace(":", "-").split("-")
    return max(0.0, calendar.timegm(tuple(map(int, fields))) + float(f"0.{fraction or 0}"))
