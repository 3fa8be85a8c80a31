"""Every document that the collection stores on a host. Each has a format version of its own."""

from __future__ import annotations

from . import paths
from .storage import Document

CONFIG = Document(paths.CONFIG)
SECRETS = Document(paths.SECRETS, mode=0o600)

STATUS_FILE = Document(paths.STATUS_FILE)
QUIET = Document(paths.QUIET)
ENGINE = Document(paths.ENGINE)
PROVING = Document(paths.PROVING)
LAUNCH = Document(paths.LAUNCH)
CRASHES = Document(paths.CRASHES)
GPU_MODES = Document(paths.GPU_MODES)
LEASES = Document(paths.LEASES, mode=0o600)
LIVE_OUTBOX = Document(paths.LIVE_OUTBOX)

OUTBOX = Document(paths.OUTBOX, durable=True)
SUSPENDED = Document(paths.SUSPENDED, durable=True)
PROOFS = Document(paths.PROOFS, durable=True)
DEPLOYED = Document(paths.DEPLOYED, mode=0o600)
# One for each change that is under way, named after its first container.
CHANGE = Document(paths.CHANGES, mode=0o600, durable=True)
