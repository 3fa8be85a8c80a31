"""What a deploy does to one container."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple, Protocol

from .. import values
from ..adapters.community_docker import Answer
from ..errors import MpsError
from ..kept_code import CONTAINER
from ..ledger.holders import Container
from ..ledger.share import NVIDIA_MPS, Share
from . import redaction
from .entry import RUNNING_STATES
from .lifecycle import Stopping

_HEALTHY_WAIT_TIMEOUT = 300
_NOT_SETTINGS = {"running", "restarted", "paused"}


class Action(Enum):
    """Each value is the word for it in the result."""

    CREATE = "created"
    REPLACE = "replaced"
    START = "started"
    RESTART = "restarted"
    UPDATE = "updated"
    STOP = "stopped"
    REMOVE = "removed"
    # The container is as its entry says, but has not passed a watch in that state.
    JUDGE = "unchanged"
    # The entry is for another engine, so docker_container does it all.
    REMOTE = "changed"


class Modules(Protocol):
    """The calls of adapters/community_docker.py that a deploy makes."""

    def require(self, *modules: str) -> None: ...
    def run(self, module: str, options: Mapping[str, Any], *, check_mode: bool = False) -> Answer: ...


class Step(NamedTuple):
    """`options` are docker_container's, with the share's settings. `old` is the container that has the name now.

    `spec` is a digest of the entry, and is empty where that does not describe the whole container. With `copies`,
    the new container is a copy of the old one, and otherwise it also gets the `additions`. `awaits` names those that
    must be up before it starts.
    """

    name: str
    action: Action
    options: Mapping[str, Any]
    old: Container | None = None
    share: Share | None = None
    spec: str = ""
    variables: Mapping[str, str] = {}
    copies: bool = False
    updates: bool = False
    awaits: tuple[str, ...] = ()
    prediction: Answer = Answer()
    additions: Mapping[str, Any] = {}

    @property
    def state(self) -> str:
        return str(self.options["state"])

    @property
    def should_run(self) -> bool:
        return self.state in RUNNING_STATES

    @property
    def creates(self) -> bool:
        return self.action in {Action.CREATE, Action.REPLACE}

    @property
    def starts(self) -> bool:
        return self.should_run and (self.creates or self.action in {Action.START, Action.RESTART})

    @property
    def parks(self) -> bool:
        return self.action in {Action.REPLACE, Action.REMOVE}

    @property
    def disturbs(self) -> bool:
        """Whether it takes a container out of service."""
        return self.parks or self.action in {Action.RESTART, Action.STOP}

    @property
    def is_mps(self) -> bool:
        return self.share is not None and self.share.mode == NVIDIA_MPS

    @property
    def is_job(self) -> bool:
        return not self.flag("detach", default=True)

    @property
    def stopping(self) -> Stopping:
        timeout = self.options.get("stop_timeout")
        kills = any(self.flag(spelling, default=False) for spelling in ("force_kill", "forcekill"))
        signal = str(self.options.get("kill_signal") or "KILL") if kills else None
        return Stopping(None if timeout is None else int(float(timeout)), signal)

    @property
    def patience(self) -> float | None:
        """How long `state: healthy` waits for the health check. Otherwise the check's own settings end the wait."""
        given = self.options.get("healthy_wait_timeout")
        seconds = float(_HEALTHY_WAIT_TIMEOUT if given is None else given)
        return seconds if self.state == "healthy" and seconds > 0 else None

    @property
    def secrets(self) -> list[tuple[str, str]]:
        return [*self.variables.items(), *(self.old.access.env.items() if self.old else ())]

    @property
    def in_place(self) -> list[str]:
        """The options that docker_container found to differ, where it would not replace the container."""
        return [key for key in self.prediction.after if key not in _NOT_SETTINGS]

    def update(self, modules: Modules) -> Answer:
        """Changes those options. It compares no other, or a tag that has moved since would destroy the container."""
        given = self.options.get("comparisons") or {}
        comparisons = {"*": "ignore", **{key: "strict" for key in self.in_place if not key.startswith("network.")}}
        if any(key.startswith("network.") for key in self.in_place):
            comparisons["networks"] = given.get("networks") or given.get("*") or "allow_more_present"
        return self.call(modules, state="present", image=None, recreate=False, comparisons=comparisons)

    def flag(self, option: str, *, default: bool) -> bool:
        value = self.options.get(option)
        return default if value is None else values.boolean(value, f"{self.name}: {option}")

    def call(self, modules: Modules, *, check_mode: bool = False, **overrides: Any) -> Answer:
        """Runs docker_container on the entry. No value of a variable is in the error or the warnings."""
        options = {**self.options, **overrides}
        if re.fullmatch(r"[0-9a-f]+", options["name"]):
            # Or docker_container would take any container whose id starts like this. Docker's own names have the slash.
            options["name"] = f"/{options['name']}"
        answer = modules.run(CONTAINER, options, check_mode=check_mode)
        if answer.error:
            raise MpsError(redaction.hide(answer.error, self.secrets))
        return answer._replace(warnings=tuple(redaction.hide(text, self.secrets) for text in answer.warnings))
