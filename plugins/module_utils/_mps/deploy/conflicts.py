"""Finds the options of a GPU entry that would undo its limits. Pure rules."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .. import paths, values
from ..errors import MpsError
from ..ledger.share import PREFIX
from .entry import Entry
from .limits import PIPE_TARGET, RESERVED_ENV, SHM_TARGET

UNCONFINED = "label=disable"

_SHAPES = {"env": dict, "labels": dict} | dict.fromkeys(
    ("mounts", "volumes", "tmpfs", "devices", "device_requests", "device_cgroup_rules", "security_opts"), list
)
_GPU_NODE = re.compile(r"/dev/?(:|$)|/dev/nvidia\d|nvidia\.com/")
# gVisor and Kata do not pass a socket of the host through.
_SANDBOX = re.compile(r"runsc|gvisor|kata")
_OWN_LABEL = re.compile(r"label[=:](disable|type:(?!(container_t|svirt_lxc_net_t)\b))")
_GPU_RULE = re.compile(r"a\b|c (195|\*):")


class Constraints(NamedTuple):
    """What matters of the host. `shared_shm_mib` is None on a driver that needs no shared /dev/shm."""

    pipe_directory: str
    shared_shm_mib: int | None
    selinux: bool


def refuse(entry: Entry, env_file: str, constraints: Constraints) -> None:
    for key, shape in _SHAPES.items():
        if not isinstance(entry.options.get(key) or shape(), shape):
            raise MpsError(f"{entry.name}: {key} must be a {'mapping' if shape is dict else 'list'}.")
    found = [
        *_env(entry, env_file),
        *_gpu_access(entry.options),
        *_daemon_access(entry.options, constraints.pipe_directory),
    ]
    if entry.mps:
        found += _isolation(entry.options, selinux=constraints.selinux)
        if constraints.shared_shm_mib is not None:
            found += _shm(entry.options, constraints.shared_shm_mib)
    if found:
        raise MpsError(f"{entry.name}: {found[0]}.")


def _env(entry: Entry, env_file: str) -> Iterator[str]:
    env = entry.options.get("env") or {}
    for name in [*env, *(line.partition("=")[0].strip() for line in env_file.splitlines())]:
        if name in RESERVED_ENV:
            yield f"the variable {name} would undo what {'mps' if entry.mps else 'gpus'} sets; remove it"
    for name, value in env.items():
        if not isinstance(value, str):
            yield f"the value of env.{name} must be text; put it in quotes"
    for label in entry.options.get("labels") or {}:
        if str(label).startswith(PREFIX):
            yield f"the label {label} belongs to the ledger; remove it"


def _gpu_access(options: Mapping[str, Any]) -> Iterator[str]:
    advice = "would give it GPUs outside its share; remove it"
    if values.boolean(options.get("privileged") or False, f"{options['name']}: privileged"):
        yield f"privileged {advice}, and add the capabilities that it needs"
    if any("nvidia" in str(request) or "gpu" in str(request) for request in options.get("device_requests") or []):
        yield f"device_requests {advice}"
    for key, pattern in (("devices", _GPU_NODE), ("device_cgroup_rules", _GPU_RULE)):
        for item in options.get(key) or []:
            if pattern.match(str(item)):
                yield f"{item} in {key} {advice}"


def _daemon_access(options: Mapping[str, Any], pipe_directory: str) -> Iterator[str]:
    for source, target in _sources_and_targets(options):
        if _is_within(target, PIPE_TARGET):
            yield f"the mount at {target} would hide the MPS daemon; mount it elsewhere"
        if any(_is_within(ours, source) or _is_within(source, ours) for ours in (pipe_directory, paths.RUN)):
            yield f"mounting {source} would let the container stop the MPS daemon; mount a narrower path"


def _isolation(options: Mapping[str, Any], *, selinux: bool) -> Iterator[str]:
    cut_off = "would keep it from the MPS daemon, so that it ran without limits"
    if options.get("pid_mode") == "host":
        yield "pid_mode host would let the container stop the MPS daemon; remove it"
    if _SANDBOX.search(str(options.get("runtime"))):
        yield f"the runtime {options['runtime']} {cut_off}; remove it"
    if selinux and not _OWN_LABEL.search(str(options.get("security_opts"))):
        yield f"SELinux {cut_off}; add {UNCONFINED} to security_opts, or label=type: with a type that may connect"


def _shm(options: Mapping[str, Any], shared_mib: int) -> Iterator[str]:
    why = "cannot be honoured, since before driver 580 MPS containers share the daemon's /dev/shm"
    if (options.get("ipc_mode") or "private") != "private":
        yield f"ipc_mode {options['ipc_mode']} {why}; remove it and size mps_host_shm_size instead"
    if size := options.get("shm_size"):
        # To docker_container a bare number is bytes.
        unit = "b" if str(size).isdigit() else ""
        if values.memory_mib(f"{size}{unit}", f"{options['name']}: shm_size") > shared_mib:
            yield f"shm_size {size} {why} of {shared_mib} MiB; raise mps_host_shm_size"
    if any(target == SHM_TARGET for _source, target in _sources_and_targets(options)):
        yield f"the mount at {SHM_TARGET} {why}; remove it and size mps_host_shm_size instead"


def _sources_and_targets(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for mount in options.get("mounts") or []:
        if not isinstance(mount, Mapping):
            raise MpsError(f"{options['name']}: each entry of mounts must be a mapping.")
        yield _normal(mount.get("source")), _normal(mount.get("target"))
    for volume in options.get("volumes") or []:
        first, second, *_rest = [*str(volume).split(":"), ""]
        yield (_normal(first), _normal(second)) if second.startswith("/") else ("", _normal(first))
    for tmpfs in options.get("tmpfs") or []:
        yield "", _normal(str(tmpfs).partition(":")[0])


def _normal(path: object) -> str:
    """Empty for what is no absolute path, such as a volume's name."""
    if not str(path).startswith("/"):
        return ""
    return re.sub(r"^/var/run(?=/|$)", "/run", posixpath.normpath("/" + str(path).lstrip("/")))


def _is_within(path: str, directory: str) -> bool:
    return bool(path and directory) and f"{path}/".startswith(directory.rstrip("/") + "/")
