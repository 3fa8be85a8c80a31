"""Containers and images in our own terms, read from the engine's JSON. Pure rules."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

Json = dict[str, Any]

# How a container names the one whose namespace it shares, as in `network_mode: container:model`.
SHARING = "container:"
NAMESPACE_FIELDS = ("NetworkMode", "PidMode", "IpcMode")

_LIVE_STATES = ("running", "restarting", "paused")


class RestartPolicy(NamedTuple):
    name: str = "no"
    retries: int = 0


class GpuRequest(NamedTuple):
    """A request for NVIDIA's GPUs, as `--gpus` or a CDI name makes it. A negative `number` asks for all."""

    driver: str
    number: int
    ids: tuple[str, ...]


class Access(NamedTuple):
    """The settings that decide which GPUs a container gets. `devices` are paths on the host."""

    requests: tuple[GpuRequest, ...] = ()
    devices: tuple[str, ...] = ()
    runtime: str = ""
    privileged: bool = False
    env: Mapping[str, str] = {}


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

    @property
    def running(self) -> bool:
        """Also while it is paused, or Docker is about to start it again."""
        return self.status in _LIVE_STATES


class Image(NamedTuple):
    id: str
    user: str = ""
    labels: Mapping[str, str] = {}
    env: Mapping[str, str] = {}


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
        access=read_access(host, config["Env"]),
        settings=json.dumps([raw["Id"], config, host, state["Status"], networks], sort_keys=True),
        health_output=((state.get("Health") or {}).get("Log") or [{}])[-1].get("Output", ""),
    )


def read_access(host: Json, env: list[str] | None) -> Access:
    requests = tuple(
        GpuRequest(request["Driver"], request["Count"], tuple(request["DeviceIDs"] or ()))
        for request in host.get("DeviceRequests") or []
        if request["Driver"] == "nvidia"
        or any("gpu" in capabilities for capabilities in request["Capabilities"] or [])
        or any("nvidia.com/" in name for name in request["DeviceIDs"] or [])
    )
    devices = tuple(device["PathOnHost"] for device in host.get("Devices") or [])
    return Access(requests, devices, host.get("Runtime") or "", bool(host.get("Privileged")), _variables(env))


def read_image(raw: Json) -> Image:
    config = raw.get("Config") or {}
    return Image(raw["Id"], config.get("User") or "", config.get("Labels") or {}, _variables(config.get("Env")))


def _variables(env: list[str] | None) -> dict[str, str]:
    return dict(variable.partition("=")[::2] for variable in env or [])


def _seconds(timestamp: str) -> float:
    """Since the epoch, or 0 for a container that has never started. The engine writes UTC with nanoseconds."""
    # A tick that inspects no container has no use for this import.
    import calendar

    whole, _dot, fraction = timestamp.rstrip("Z").partition(".")
    fields = whole.replace("T", "-").replace(":", "-").split("-")
    return max(0.0, calendar.timegm(tuple(map(int, fields))) + float(f"0.{fraction or 0}"))
