"""Compares what a container has, or would get, with its share.

The same sentences refuse an entry and make the finding MISCONFIGURED. None of them holds the value of a variable.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .. import capability, paths
from ..adapters import docker_options, file_systems
from ..adapters.docker_types import Access, Image, Mount
from ..adapters.nvml import Inventory
from ..config import Config
from ..ledger import holders
from ..ledger.holders import VISIBLE_DEVICES, Container
from ..ledger.share import DEDICATED, NVIDIA_MPS, PREFIX, Share
from . import limits
from .entry import ALL_GPUS, Entry
from .limits import PIPE_TARGET, SHM_TARGET

UNCONFINED = "label=disable"

_CLIENTS = Mount(paths.CLIENTS, PIPE_TARGET, read_only=True)
_SHM = Mount(paths.SHM, SHM_TARGET)
# What `volumes_from` can bring of an MPS container. Its `:ro` makes a mount read-only, and nothing makes one writable.
_LENT = (_CLIENTS, _SHM, _SHM._replace(read_only=True))
_GPU_NODE = re.compile(r"/dev/nvidia\d+")
_GPU_RULE = re.compile(r"\s*(a\b|c +(195|\*):(?!25[45]\b))")
# The container toolkit can take the names of the mounts in here as a request for GPUs.
_GPU_LIST = "/run/nvidia-container-devices"
# gVisor and Kata do not pass a socket of the host through.
_SANDBOX = re.compile(r"runsc|gvisor|kata")
_OWN_LABEL = re.compile(r"label[=:](disable|type:(?!(container_t|svirt_lxc_net_t)\b))")
_OUTSIDE = "would give it GPUs outside its share"
_REMOVE = "remove it from env, env_file or the image"


class Constraints(NamedTuple):
    """What matters of the host. `shared_shm_mib` is None on a driver that needs no shared /dev/shm."""

    pipe_directory: str
    shared_shm_mib: int | None
    selinux: bool
    inventory: Inventory
    hard_caps: bool = False
    remote_mounts: frozenset[str] = frozenset()

    @classmethod
    def of(cls, config: Config | None, inventory: Inventory, *, selinux: bool) -> Constraints:
        """`config` is None before the first rollout."""
        shares_shm = inventory.driver and capability.needs_shared_shm(inventory.driver)
        shm_mib = config.shm_mib if config and shares_shm else None
        pipe_directory = config.daemon.pipe_directory if config else PIPE_TARGET
        hard_caps = capability.has_hard_caps(inventory.driver)
        return cls(pipe_directory, shm_mib, selinux, inventory, hard_caps, file_systems.remote_mounts())

    def real(self, path: str) -> str:
        """Where a path of the host leads, since Docker follows links. Empty for what is no absolute path."""
        return _normal(file_systems.resolve(path, self.remote_mounts)) if path.startswith("/") else ""


def of_container(container: Container, share: Share, constraints: Constraints) -> list[str]:
    access = container.access
    env = limits.promised_env(share, container.labels, access.env) if share.mode == NVIDIA_MPS else {}
    return compare(access, share, env, constraints)


def of_entry(
    entry: Entry, env_file: str, image: Image | None, inherited: Sequence[Mount], constraints: Constraints
) -> list[str]:
    """`image` is None until it has been pulled, and `inherited` are the mounts that `volumes_from` brings."""
    share = _unplaced(entry, constraints.inventory)
    ours = limits.render(share, entry.mps, [], shared_shm=constraints.shared_shm_mib is not None)
    # Our variables override the image's. They would override the entry's too, but not without a word.
    hard = limits.hard_env(share) if entry.mps and constraints.hard_caps else {}
    env = {**ours["env"], **hard, **docker_options.variables(entry.options, env_file)}
    access = docker_options.read_access(limits.merge(entry.options, ours), env, image, inherited)
    pin = entry.mps.gpu if entry.mps else None
    if pin and (gpu := capability.lookup(constraints.inventory, pin)) and _is_uuid(_first_gpu(access.env), [gpu.uuid]):
        # The share has no UUID yet, but the pinned GPU will be its number 0.
        access = access._replace(env={**access.env, limits.CUDA_DEVICES: "0"})
    return [
        *compare(access, share, limits.client_env(entry.mps) if entry.mps else {}, constraints),
        *(
            f"the label {label} belongs to the ledger; remove it"
            for label in entry.options.get("labels") or {}
            if str(label).startswith(PREFIX)
        ),
    ]


def _unplaced(entry: Entry, inventory: Inventory) -> Share:
    """An entry must be sound wherever it is placed, so its share has GPUs that nothing in it can name."""
    if entry.mps:
        return Share(entry.name, NVIDIA_MPS, ("<0>",), entry.mps.memory_mib, entry.mps.processes)
    count = max(1, len(inventory.gpus)) if entry.gpus == ALL_GPUS else entry.gpus
    return Share(entry.name, DEDICATED, tuple(f"<{number}>" for number in range(count)))


def compare(access: Access, share: Share, client_env: Mapping[str, str], constraints: Constraints) -> list[str]:
    """Each difference, with its remedy. `client_env` has the variables that carry the limits of an MPS share."""
    mounts = [mount._replace(target=_normal(mount.target)) for mount in access.mounts]
    # Whoever shares an MPS container's volumes gets these too, and is no client for that.
    uses_daemon = share.mode == DEDICATED and limits.PIPE_DIRECTORY in access.env
    others = [mount for mount in mounts if uses_daemon or mount not in _LENT]
    found = [
        *_gpus(access, share, constraints),
        *_visible_gpus(access.env, share),
        *_mounts(others, constraints),
    ]
    if share.mode == NVIDIA_MPS:
        found += _limits(access.env, share, client_env, hard=constraints.hard_caps)
        found += _daemon(access, mounts, selinux=constraints.selinux)
        if constraints.shared_shm_mib is not None:
            found += _shm(access, mounts, constraints.shared_shm_mib)
    return list(dict.fromkeys(found))


def _gpus(access: Access, share: Share, constraints: Constraints) -> Iterator[str]:
    inventory = constraints.inventory
    if access.privileged:
        yield f"privileged {_OUTSIDE}; remove it, and add the capabilities that it needs"
    asked: set[str] = set()
    for selector in holders.selectors(access, inventory):
        gpu = capability.lookup(inventory, selector)
        every = [each.uuid for each in inventory.gpus] if selector == holders.ALL else []
        asked.update(every or [gpu.uuid if gpu else selector])
    if asked - set(share.gpus):
        yield f"device_requests {_OUTSIDE}; remove it"
    elif set(share.gpus) - asked:
        yield "device_requests lacks a GPU of its share; pass on all that the plan returns"
    own = {holders.device_node(gpu) for gpu in inventory.gpus if gpu.uuid in share.gpus}
    for device in access.devices:
        if "nvidia.com/" in device or (_has_gpu_nodes(path := constraints.real(device)) and path not in own):
            yield f"{device} in devices {_OUTSIDE}; remove it, or deploy again if the GPUs' numbers have changed"
    for rule in access.device_rules:
        if _GPU_RULE.match(rule):
            yield f"{rule} in device_cgroup_rules {_OUTSIDE}; remove it"


def _visible_gpus(env: Mapping[str, str], share: Share) -> Iterator[str]:
    own = ",".join(share.gpus)
    if env.get(VISIBLE_DEVICES, own) != own:
        yield f"the variable {VISIBLE_DEVICES} would undo what {_key(share)} sets; remove it"
    first = _first_gpu(env)
    if not _is_uuid(first, share.gpus) and first not in map(str, range(len(share.gpus))):
        yield (
            f"the variable {limits.CUDA_DEVICES} would hide the GPUs of its share, which CUDA numbers from 0; "
            f"{_REMOVE}, or set it to 0"
        )


def _first_gpu(env: Mapping[str, str]) -> str:
    """CUDA reads its list up to the first name that it does not know, and numbers the GPUs that it can open from 0."""
    return env.get(limits.CUDA_DEVICES, "0").partition(",")[0].strip()


def _is_uuid(name: str, gpus: Sequence[str]) -> bool:
    return name.startswith("GPU-") and any(gpu.startswith(name) for gpu in gpus)


def _limits(env: Mapping[str, str], share: Share, client_env: Mapping[str, str], *, hard: bool) -> Iterator[str]:
    for name in client_env:
        if name not in env:
            yield f"it lacks the variable {name}, and so a limit; pass on all that the plan returns"
    allowed = {limits.OWN_PERCENTAGE: "0", **limits.hard_env(share), **client_env}
    remedies = {
        limits.THREAD_PERCENTAGE: ", and use mps.max_compute_percent",
        limits.CLIENT_PRIORITY: ", and use mps.priority",
        limits.OWN_PERCENTAGE: ", or set it to 0",
    }
    for name in {**remedies, **allowed}:
        if name in env and env[name] != allowed.get(name):
            yield f"the variable {name} would undo what mps sets; {_REMOVE}{remedies.get(name, '')}"
    if not hard and limits.hard_env(share).items() <= env.items():
        yield (
            f"the variable {limits.HARD_LIMIT} needs driver 615 and cgroup v2, or the container toolkit may refuse to "
            "start it; deploy it without"
        )


def _mounts(mounts: Sequence[Mount], constraints: Constraints) -> Iterator[str]:
    daemons = [constraints.real(constraints.pipe_directory), paths.RUN]
    for mount in mounts:
        source = constraints.real(mount.source)
        if _is_within(mount.target, PIPE_TARGET):
            yield f"the mount at {mount.target} would hide the MPS daemon; mount it elsewhere"
        if any(_is_within(ours, source) or _is_within(source, ours) for ours in daemons):
            yield f"mounting {mount.source} would let the container stop the MPS daemon; mount a narrower path"
        elif _has_gpu_nodes(source):
            yield f"mounting {mount.source} {_OUTSIDE}; remove it, or mount only what is no GPU"
        if _is_within(mount.target, _GPU_LIST):
            yield f"the mount at {mount.target} {_OUTSIDE}; remove it"


def _daemon(access: Access, mounts: Sequence[Mount], *, selinux: bool) -> Iterator[str]:
    cut_off = "would keep it from the MPS daemon, so that it ran without limits"
    if _CLIENTS not in mounts:
        yield f"it lacks the read-only mount at {PIPE_TARGET}, and so its limits; pass on all that the plan returns"
    if access.pid_mode == "host":
        yield "pid_mode host would let the container stop the MPS daemon; remove it"
    if _SANDBOX.search(access.runtime):
        yield f"the runtime {access.runtime} {cut_off}; remove it"
    if selinux and not any(map(_OWN_LABEL.search, access.security_opts)):
        yield f"SELinux {cut_off}; add {UNCONFINED} to security_opts, or label=type: with a type that may connect"


def _shm(access: Access, mounts: Sequence[Mount], shared_mib: int) -> Iterator[str]:
    why = "before driver 580 MPS containers share the daemon's /dev/shm"
    instead = "remove it and size mps_host_shm_size instead"
    if access.ipc_mode:
        yield f"ipc_mode {access.ipc_mode} cannot be honoured, since {why}; {instead}"
    if (mib := access.shm_bytes >> 20) > shared_mib:
        yield f"a shm_size of {mib} MiB cannot be honoured, since {why} of {shared_mib} MiB; raise mps_host_shm_size"
    if any(mount.target == SHM_TARGET and mount != _SHM for mount in mounts):
        yield f"the mount at {SHM_TARGET} cannot be honoured, since {why}; {instead}"
    elif _SHM not in mounts:
        yield f"it lacks the mount at {SHM_TARGET}, but {why}; deploy it again"


def _key(share: Share) -> str:
    return "mps" if share.mode == NVIDIA_MPS else "gpus"


def _has_gpu_nodes(path: str) -> bool:
    return path == "/dev" or bool(_GPU_NODE.fullmatch(path))


def _normal(path: str) -> str:
    return re.sub(r"^/var/run(?=/|$)", "/run", posixpath.normpath("/" + path.lstrip("/")))


def _is_within(path: str, directory: str) -> bool:
    return bool(path and directory) and f"{path}/".startswith(directory.rstrip("/") + "/")
