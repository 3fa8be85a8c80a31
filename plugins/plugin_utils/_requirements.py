"""Refuses a controller that is too old. Ansible only warns of an old ansible-core, and never checks a dependency."""

from __future__ import annotations

import importlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from ansible.errors import AnsibleActionFail
from ansible.module_utils.common.yaml import yaml_load
from ansible.release import __version__ as core_version

# As in meta/runtime.yml and galaxy.yml.
OLDEST_CORE = "2.16.0"
OLDEST_DOCKER = "4.0.1"


def refuse_old_controller() -> None:
    roots = importlib.import_module("ansible_collections").__path__
    if lacks := shortcomings(core_version, docker_version(roots)):
        raise AnsibleActionFail(" ".join(lacks))


def shortcomings(core: str, docker: str | None) -> list[str]:
    """Say what to upgrade. `docker` is None if it is missing, and empty if it does not state its version."""
    lacks = []
    if _numbers(core) < _numbers(OLDEST_CORE):
        lacks.append(
            f"gpushare.mps needs ansible-core {OLDEST_CORE} or later, but the controller has {core}. Upgrade it."
        )
    if docker is None or (docker and _numbers(docker) < _numbers(OLDEST_DOCKER)):
        # Galaxy takes the newest, whether or not it supports this ansible-core.
        wanted = f">={OLDEST_DOCKER}" + (",<5" if _numbers(core) < (2, 17) else "")
        lacks.append(
            f"gpushare.mps needs community.docker {OLDEST_DOCKER} or later, but the controller has {docker or 'none'}. "
            f"Run: ansible-galaxy collection install --upgrade 'community.docker:{wanted}'"
        )
    return lacks


def docker_version(roots: Iterable[str]) -> str | None:
    """Read the version of the copy that Ansible would load, without the cost of loading it."""
    for root in roots:
        collection = Path(root, "community/docker")
        if (manifest := collection / "MANIFEST.json").exists():
            return str(json.loads(manifest.read_bytes())["collection_info"]["version"])
        if (source := collection / "galaxy.yml").exists():
            return str(yaml_load(source.read_bytes()).get("version") or "")
        if collection.is_dir():
            return ""
    return None


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"[0-9]+", version)[:3])
