"""Compares entries with the containers that exist, to tell which need docker_container at all."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..adapters import docker
from ..errors import MpsError
from ..ledger.holders import PARKED, Container
from ..ledger.share import DIGEST_LABEL, GROUP_LABEL, PREFIX, Share, digest
from . import booking, deployed, limits
from .entry import RUNNING_STATES, Entry, read_env_file
from .step import Step

_SHARED_NAMESPACES = ("network_mode", "pid_mode", "ipc_mode")
_SHARING = "container:"
_HOW_TO_STOP = ("name", "state", "stop_timeout", "force_kill", "forcekill", "kill_signal")


class Comparison:
    def __init__(self, listed: Sequence[Container], planned: booking.Plan | None, group: str, *, pulled: bool) -> None:
        self._by_name = {container.name: container for container in listed}
        self._group = group
        self._pulled = pulled
        self._planned = planned
        self._records = deployed.load()
        self._images: dict[str, str | None] = {}

    def stop_only(self, entry: Entry) -> Step | None:
        """A closed gate lets a container stop, but not change."""
        container = self._by_name.get(entry.name)
        if entry.state != "stopped" or container is None:
            return None
        options = {key: entry.options[key] for key in _HOW_TO_STOP if key in entry.options}
        return Step(entry.name, options, exists=True, before=container.share)

    def step(self, entry: Entry) -> Step | None:
        """None for what is rightly absent."""
        if entry.is_remote or not docker.is_installed():
            return Step(entry.name, entry.options, remote=True)
        container, parked = self._by_name.get(entry.name), self._by_name.get(entry.name + PARKED)
        before = next((found.share for found in (container, parked) if found), None)
        step = Step(entry.name, entry.options, exists=bool(container), leftover=bool(parked), before=before)
        if entry.state == "absent":
            return step if container or parked else None
        if not container and not entry.options.get("image"):
            raise MpsError(f"{entry.name}: image is required, since the container does not exist yet.")

        env_file = read_env_file(entry)
        share = self._planned.shares.get(entry.name) if self._planned else None
        options = self._with_share(entry, share, env_file)
        label = options["labels"][DIGEST_LABEL] if share else None
        step = step._replace(
            options=options,
            replace=bool(container and (share or container.share) and container.labels.get(DIGEST_LABEL) != label),
            pull=self._must_pull(entry),
            spec=digest(options, env_file, options.get("image") and self._image_id(options)),
            linked=any(str(options.get(key)).startswith(_SHARING) for key in _SHARED_NAMESPACES),
            after=share,
        )
        if step.replace and not options.get("image"):
            raise MpsError(f"{entry.name}: image is required, since the container must be replaced.")
        return step

    def _with_share(self, entry: Entry, share: Share | None, env_file: str) -> dict[str, Any]:
        if share is None or self._planned is None:
            return entry.options
        options = limits.merge(entry.options, self._planned.settings[entry.name])
        options["labels"][GROUP_LABEL] = self._group
        return limits.sealed(options, env_file)

    def _image_id(self, entry_options: dict[str, Any]) -> str | None:
        reference = str(entry_options["image"])
        if reference not in self._images:
            image = docker.image(reference)
            if image and any(label.startswith(PREFIX) for label in image.labels):
                raise MpsError(
                    f"the image {reference} was committed from a GPU container, whose share and limits it would pass "
                    "on. Build it from a Dockerfile."
                )
            self._images[reference] = image.id if image else None
        return self._images[reference]

    def _must_pull(self, entry: Entry) -> bool:
        image = entry.options.get("image")
        if not image:
            return False
        policy = str(entry.options.get("pull")).lower()
        pullable = policy != "never" and not re.fullmatch(r"sha256:[0-9a-f]{64}", str(image))
        try:
            present = self._image_id(entry.options) is not None
        except MpsError as error:
            raise MpsError(f"{entry.name}: {error}") from error
        if not present and not pullable:
            raise MpsError(f"{entry.name}: the image {image} is not on the host, and cannot or may not be pulled.")
        return pullable and (not present or policy in {"always", "true", "yes"})

    def is_as_left(self, step: Step) -> bool:
        """Whether docker_container would change nothing."""
        options, container = step.options, self._by_name.get(step.name)
        if container is None or not step.spec or step.leftover or step.replace:
            return False
        again = any(step.flag(key, default=False) for key in ("recreate", "restart"))
        if again or (step.pull and not self._pulled):
            return False
        if options["state"] != "present" and container.running != (options["state"] in RUNNING_STATES):
            return False
        if options["state"] == "healthy" and container.health not in {None, "healthy"}:
            return False
        for key in _SHARED_NAMESPACES:
            # Docker has the id of the container that the entry names.
            provider = self._by_name.get(str(options.get(key)).removeprefix(_SHARING))
            if str(options.get(key)).startswith(_SHARING) and not (provider and provider.id in container.providers):
                return False
        return bool(self._records.get(step.name) == deployed.record(step.spec, options["state"], container))
