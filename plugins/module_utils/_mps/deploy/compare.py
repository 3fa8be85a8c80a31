"""Compares an entry with the container that has its name, to find the step between them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..adapters.docker_options import variables
from ..adapters.docker_types import Image
from ..errors import MpsError
from ..ledger.holders import Container
from ..ledger.share import DIGEST_LABEL, GROUP_LABEL, PREFIX, Share, digest
from . import dependencies, deployed, limits, namespaces
from .entry import Entry, always_pulls, read_env_file
from .step import Action, Modules, Step
from .system import System

_HOW_TO_STOP = ("name", "state", "stop_timeout", "force_kill", "forcekill", "kill_signal")


def keeps_share(entry: Entry, container: Container) -> bool:
    """Whether the entry only says if a GPU container runs, as `{name: whisper, state: stopped}` does."""
    describes_it = entry.options.get("image") and entry.state != "stopped"
    return container.share is not None and not (entry.needs_gpu or entry.state == "absent" or describes_it)


class Comparison:
    """One look at the host's containers, and at the notes of earlier deploys."""

    def __init__(self, system: System, listed: Sequence[Container], group: str) -> None:
        self._system = system
        self._listed = listed
        self._by_name = {container.name: container for container in listed}
        self._group = group
        self._notes = deployed.load(system.root)
        self._images: dict[str, Image | None] = {}

    def owner(self, container: Container) -> str | None:
        """The group that made it. A container can inherit our labels from a committed image, so the name counts too."""
        if container.share:
            return container.labels.get(GROUP_LABEL) if container.share.name == container.name else None
        note = self._notes.get(container.name, {})
        return note.get("group") if note.get("id") == container.id else None

    def stop_only(self, entry: Entry) -> Step | None:
        """The step that stops the entry's container and changes nothing else of it."""
        old = self._by_name.get(entry.name)
        if entry.state != "stopped" or old is None:
            return None
        options = {key: entry.options[key] for key in _HOW_TO_STOP if key in entry.options}
        step = Step(entry.name, Action.STOP if old.running else Action.JUDGE, options, old, old.share)
        return step if old.running or self._notes.get(entry.name, {}).get("state") != "stopped" else None

    def draft(self, entry: Entry, share: Share | None, settings: limits.Settings | None) -> Step | None:
        """The step as far as we can tell it without docker_container: JUDGE stands for all that `predict` decides."""
        if entry.is_remote or not self._system.docker.is_installed():
            return Step(entry.name, Action.REMOTE, entry.options, variables=variables(entry.options, ""))
        old = self._by_name.get(entry.name)
        if entry.state == "absent":
            return Step(entry.name, Action.REMOVE, entry.options, old) if old else None
        if old and keeps_share(entry, old) and entry.state == "stopped":
            return self.stop_only(entry)
        env_file = read_env_file(entry)
        step = Step(entry.name, Action.JUDGE, entry.options, old, variables=variables(entry.options, env_file))
        if old and keeps_share(entry, old):
            return step._replace(share=old.share)

        options = entry.options
        if settings:
            options = limits.merge(options, settings)
            options["labels"][GROUP_LABEL] = self._group
            options = limits.sealed(options, env_file)
        image = self._image(entry)
        step = step._replace(options=options, share=share, spec=digest(options, env_file, image and image.id))
        label = options["labels"][DIGEST_LABEL] if share else None
        if old and not ((share or old.share) and old.labels.get(DIGEST_LABEL) != label):
            return step
        if not options.get("image"):
            why = "must be replaced" if old else "does not exist yet"
            raise MpsError(f"{entry.name}: image is required, since the container {why}.")
        return step._replace(action=Action.REPLACE if old else Action.CREATE)

    def has_changed(self, entry: Entry, share: Share, settings: limits.Settings) -> bool:
        """Whether the entry differs from the one that its container was made from, given the share that it has."""
        step = self.draft(entry, share, settings)
        if step is None or step.old is None or step.creates:
            return True
        noted, image = self._notes.get(entry.name, {}).get("spec"), self._image(entry)
        return bool(noted and noted != step.spec) or bool(image and image.id != step.old.image_id)

    def is_as_left(self, step: Step) -> bool:
        """Whether the container needs no step. A note of release 0.1.0 needs one, to say whose container it is."""
        return self._matches_note(step) and "id" in self._notes[step.name]

    def _matches_note(self, step: Step) -> bool:
        """Whether docker_container would change nothing, and the container has passed."""
        old = step.old
        if old is None or step.action is not Action.JUDGE or self.lacks_image(step):
            return False
        if any(step.flag(key, default=False) for key in ("recreate", "restart")):
            return False
        if step.state != "present" and old.running != step.should_run:
            return False
        if step.state == "healthy" and old.health not in {None, "healthy"}:
            return False
        # Docker has the id of the container that the entry names.
        named = [namespaces.find(name, self._listed) for name in dependencies.providers(step.options)]
        if not all(provider and provider.id in old.providers for provider in named) or self._is_stranded(step):
            return False
        noted, now = self._notes.get(step.name, {}), deployed.note(old, step.spec, step.state, "")
        return bool(step.spec) and all(noted.get(key) == now[key] for key in ("spec", "state", "container"))

    def predict(self, step: Step, modules: Modules) -> Step:
        """Has docker_container check the options and say what it would do. Nothing is changed."""
        if self._matches_note(step):
            return step
        recreate = {"recreate": True} if step.action is Action.REPLACE else {}
        pull = {} if step.action is Action.REMOTE else {"pull": "missing"}
        try:
            answer = step.call(modules, check_mode=True, **recreate, **pull)
        except MpsError as error:
            raise MpsError(f"{step.name}: {error}") from None
        step = step._replace(prediction=answer)
        if step.action is not Action.JUDGE:
            return step
        if "created" in answer.actions or self.lacks_image(step):
            if not step.spec:
                raise MpsError(
                    f"{step.name}: these options need a new container, which would have no share. "
                    "Give its image, and mps or gpus."
                )
            return step._replace(action=Action.REPLACE)
        # A limit that can be updated in place shows in the diff alone.
        updates = bool(step.in_place)
        return step._replace(action=self._action(step, updates=updates), updates=updates)

    def _action(self, step: Step, *, updates: bool) -> Action:
        actions = step.prediction.actions
        if "started" in actions:
            return Action.START
        if "restarted" in actions or self._is_stranded(step):
            return Action.RESTART
        if actions & {"stopped", "killed"}:
            return Action.STOP
        return Action.UPDATE if updates or "set_paused" in actions else Action.JUDGE

    def _is_stranded(self, step: Step) -> bool:
        return step.should_run and step.old is not None and namespaces.is_stranded(step.old, self._listed)

    def lacks_image(self, step: Step) -> bool:
        reference = step.options.get("image")
        return bool(reference and step.spec) and self._images[str(reference)] is None

    def must_pull(self, step: Step) -> bool:
        image, policy = step.options.get("image"), str(step.options.get("pull")).lower()
        pullable = policy != "never" and not re.fullmatch(r"sha256:[0-9a-f]{64}", str(image))
        if self.lacks_image(step) and not pullable:
            raise MpsError(f"{step.name}: the image {image} is not on the host, and cannot or may not be pulled.")
        return bool(image and step.spec) and pullable and (self.lacks_image(step) or always_pulls(step.options))

    def _image(self, entry: Entry) -> Image | None:
        reference: Any = entry.options.get("image")
        if not reference:
            return None
        if str(reference) not in self._images:
            try:
                image = self._images[str(reference)] = self._system.docker.image(str(reference))
            except MpsError as error:
                raise MpsError(f"{entry.name}: {error}") from None
            if image and any(label.startswith(PREFIX) for label in image.labels):
                raise MpsError(
                    f"{entry.name}: the image {reference} was committed from a GPU container, whose share and limits "
                    "it would pass on. Build it from a Dockerfile."
                )
        return self._images[str(reference)]
