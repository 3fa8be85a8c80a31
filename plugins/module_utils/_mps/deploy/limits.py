"""Turns a share into container settings. The one place that knows CUDA's variables. Pure rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .. import paths
from ..ledger.holders import VISIBLE_DEVICES
from ..ledger.share import DIGEST_LABEL, PREFIX, Share, digest
from .entry import PRIORITIES, Limits

PIPE_TARGET = "/run/nvidia-mps"
SHM_TARGET = "/dev/shm"  # noqa: S108

PIPE_DIRECTORY = "CUDA_MPS_PIPE_DIRECTORY"
MEMORY_LIMIT = "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"
THREAD_PERCENTAGE = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
CLIENT_PRIORITY = "CUDA_MPS_CLIENT_PRIORITY"
# Lets a process choose its own percentage for each context.
OWN_PERCENTAGE = "CUDA_MPS_ENABLE_PER_CTX_DEVICE_MULTIPROCESSOR_PARTITIONING"
CUDA_DEVICES = "CUDA_VISIBLE_DEVICES"
# The container toolkit reads these two, and does nothing unless both are set.
SOFT_LIMIT = "NVIDIA_GPU_MEMORY_REQUEST"
HARD_LIMIT = "NVIDIA_GPU_MEMORY_LIMIT"
# A share sets these, so their values are no secret.
RESERVED_ENV = (
    VISIBLE_DEVICES,
    PIPE_DIRECTORY,
    MEMORY_LIMIT,
    THREAD_PERCENTAGE,
    CLIENT_PRIORITY,
    SOFT_LIMIT,
    HARD_LIMIT,
)

# What a share promises beside memory. Each label says `none` where its variable must not be set.
_RECORDS = {THREAD_PERCENTAGE: f"{PREFIX}max-compute-percent", CLIENT_PRIORITY: f"{PREFIX}priority"}
_NONE = "none"

# docker_container does not notice when something is taken out of these.
_BLIND_SPOTS = ("env", "mounts", "volumes", "tmpfs", "labels", "devices", "device_requests")

Settings = dict[str, Any]


def client_env(limits: Limits, pipe_directory: str = PIPE_TARGET) -> dict[str, str]:
    # The device number is the client's own, and it sees one GPU. Any other number would drop the cap in silence.
    env = {PIPE_DIRECTORY: pipe_directory, MEMORY_LIMIT: f"0={limits.memory_mib}M"}
    if limits.max_compute_percent is not None:
        env[THREAD_PERCENTAGE] = str(limits.max_compute_percent)
    if limits.priority is not None:
        env[CLIENT_PRIORITY] = str(PRIORITIES[limits.priority])
    return env


def render(share: Share, limits: Limits | None, device_nodes: Sequence[str], *, shared_shm: bool) -> Settings:
    """What a container needs for its share, in docker_container's terms."""
    mounts = []
    if limits:
        mounts.append({"type": "bind", "source": paths.CLIENTS, "target": PIPE_TARGET, "read_only": True})
        if shared_shm:
            mounts.append({"type": "bind", "source": paths.SHM, "target": SHM_TARGET, "read_only": False})
    return {
        "env": {VISIBLE_DEVICES: ",".join(share.gpus), **(client_env(limits) if limits else {})},
        "mounts": mounts,
        # Without the driver and a count of 0, docker_container sees a difference on every run.
        "device_requests": [
            {"driver": "nvidia", "count": 0, "device_ids": list(share.gpus), "capabilities": [["gpu"]]}
        ],
        # systemd knows of named devices, so a daemon-reload leaves them to the container.
        "devices": [f"{node}:{node}:rwm" for node in device_nodes],
        "labels": share.labels(),
    }


def additions(share: Share, limits: Limits, *, hard: bool) -> Settings:
    """What a new MPS container also gets. The lack of these is no reason to replace one that runs."""
    env = client_env(limits)
    labels = {label: env.get(name, _NONE) for name, label in _RECORDS.items()}
    return {"labels": labels, "env": hard_env(share) if hard else {}}


def kept(added: Mapping[str, Any], labels: Mapping[str, str], env: Mapping[str, str]) -> Settings:
    """Those of the `additions` that an existing container has too, so that a comparison finds no difference."""
    present = {"labels": labels, "env": env}
    return {key: {name: value for name, value in ours.items() if name in present[key]} for key, ours in added.items()}


def hard_env(share: Share) -> dict[str, str]:
    # A soft limit would let MPS evict the neighbours, and stay reserved after the container has gone.
    return {SOFT_LIMIT: "0", HARD_LIMIT: str(share.booked_mib)}


def promised_env(share: Share, labels: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    """The `client_env` of an existing container. Where no label records a value, its own has to be believed."""
    recorded = {name: labels.get(label, env.get(name) or _NONE) for name, label in _RECORDS.items()}
    promised = {name: value for name, value in recorded.items() if value != _NONE}
    return {**client_env(Limits(share.memory_mib)), **promised}


def merge(options: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The user's options with our settings added."""
    merged = dict(options)
    for key, ours in settings.items():
        theirs = options.get(key) or type(ours)()
        merged[key] = {**theirs, **ours} if isinstance(ours, dict) else [*theirs, *ours]
    return merged


def sealed(options: Mapping[str, Any], env_file: str) -> dict[str, Any]:
    """With a label that changes when something is withdrawn, such as a ceiling, so that the container is replaced."""
    seal = digest([options.get(key) or None for key in _BLIND_SPOTS], env_file)
    return merge(options, {"labels": {DIGEST_LABEL: seal}})


def compose(settings: Settings, security_opts: Sequence[str]) -> dict[str, Any]:
    """The same settings as one service of a Docker Compose override. Under SELinux the limits need the options."""
    requests = [
        {"driver": request["driver"], "device_ids": request["device_ids"], "capabilities": ["gpu"]}
        for request in settings["device_requests"]
    ]
    return {
        "environment": settings["env"],
        # If Docker created a missing source, the container would start without the daemon.
        "volumes": [{**mount, "bind": {"create_host_path": False}} for mount in settings["mounts"]],
        "devices": settings["devices"],
        "labels": settings["labels"],
        "deploy": {"resources": {"reservations": {"devices": requests}}},
        **({"security_opt": security_opts} if security_opts else {}),
    }
