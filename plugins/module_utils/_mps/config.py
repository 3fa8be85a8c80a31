"""The configuration that a rollout stores on a host."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from . import documents, paths, storage
from .errors import MpsError


class Thresholds(NamedTuple):
    timeout: float = 3.0
    retry_delay: float = 2.0
    failure_threshold: int = 3
    success_threshold: int = 1

    @classmethod
    def read(cls, given: Mapping[str, object], prefix: str = "") -> Thresholds:
        """From values as people write them. A tick must outlast its probes, hence the bounds."""
        # A tick has no use for this import.
        from . import values

        read, default = values.Variables(given, prefix).read, cls()
        return cls(
            read("timeout", values.seconds, default.timeout, 0.1, 30),
            read("retry_delay", values.seconds, default.retry_delay, 0, 60),
            read("failure_threshold", values.integer, default.failure_threshold, 1, 100),
            read("success_threshold", values.integer, default.success_threshold, 1, 100),
        )


class Daemon(NamedTuple):
    """What only a restart can change."""

    pipe_directory: str
    gpus: list[str]
    exclusive_mode: bool

    @property
    def exclusive_gpus(self) -> list[str]:
        return self.gpus if self.exclusive_mode else []


class Config(NamedTuple):
    """`daemon` is what is in force. A change that waits is in `pending` alone, so that a crash cannot apply it."""

    daemon: Daemon
    shm_mib: int
    maintenance: bool
    thresholds: Thresholds
    interval: float
    auto_restart: bool
    instance_id: str | None
    metrics_directory: str | None
    pending: list[str]
    prove_caps: bool = True

    def document(self) -> storage.Content:
        return {**self._asdict(), "daemon": self.daemon._asdict(), "thresholds": self.thresholds._asdict()}


class Secrets(NamedTuple):
    """Only root may read these: a URL, a header or a command's arguments can hold a credential."""

    sinks: list[dict[str, Any]]
    checks: list[dict[str, Any]]
    # A sink's id is public, and must not let anyone test guesses at its URL.
    salt: str


def load() -> Config | None:
    """None on a host that has not been rolled out."""
    try:
        document = documents.CONFIG.load()
        if document is None:
            return None
        nested = {"daemon": Daemon(**document["daemon"]), "thresholds": Thresholds(**document["thresholds"])}
        return Config(**{**document, **nested})
    except (storage.DamagedError, KeyError, TypeError) as error:
        raise storage.DamagedError(f"{paths.CONFIG} is damaged. Run gpushare.mps.rollout again.") from error


def require() -> Config:
    config = load()
    if config is None:
        raise MpsError("MPS is not rolled out on this host. Run gpushare.mps.rollout first.")
    return config


def load_secrets() -> Secrets:
    try:
        return Secrets(**documents.SECRETS.load() or {})
    except (storage.DamagedError, TypeError) as error:
        raise MpsError(f"{paths.SECRETS} is missing or damaged. Run gpushare.mps.rollout again.") from error
