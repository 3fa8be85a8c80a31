"""Code that the controller sends once, as a zip archive, and that the host keeps compiled until the next boot."""

from __future__ import annotations

import base64
import io
import os
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from . import paths, storage
from .errors import NeedsCodeError

# This package, and the modules of community.docker.
CORE = "_mps"
CONTAINER = "docker_container"
IMAGE_PULL = "docker_image_pull"


class KeptCode(ExitStack):
    """`version` names the controller's code, and `sent` has the archives that came with this run, in base64.

    Without `keep`, as in a check run, what was unpacked goes when the `with` block ends.
    """

    def __init__(self, version: str, sent: Mapping[str, str], *, keep: bool) -> None:
        super().__init__()
        self._version = version
        self._sent = sent
        self._keep = keep

    def require(self, *names: str) -> None:
        """Asks the controller for those that the host lacks."""
        if missing := [name for name in names if name not in self._sent and not os.access(self._kept(name), os.R_OK)]:
            raise NeedsCodeError(missing)

    def directory(self, name: str) -> str:
        """Where to import it from."""
        self.require(name)
        kept = self._kept(name)
        if os.access(kept, os.R_OK):
            return kept
        if self._keep:
            storage.make_directory(paths.CODE)
        scratch = self.enter_context(tempfile.TemporaryDirectory(dir=paths.CODE if self._keep else None))
        code = f"{scratch}/code"
        try:
            os.mkdir(code, 0o700)
            zipfile.ZipFile(io.BytesIO(base64.b64decode(self._sent[name]))).extractall(code)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.path.dirname(scratch)) from error
        if not self._keep:
            return code
        # Another deploy may have been faster.
        with suppress(OSError):
            os.rename(code, kept)
        return kept

    def _kept(self, name: str) -> str:
        return f"{paths.CODE}/{name}-{self._version}"
