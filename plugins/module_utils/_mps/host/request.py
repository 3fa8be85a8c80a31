"""The work of the module host_state: reads the role's variables, and answers with a preview, a rollout or a removal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..results import attempt
from . import apply, plan, removal, settings


def answer(request: Mapping[str, Any], release_directory: str, *, check_mode: bool) -> dict[str, Any]:
    """`release_directory` holds the controller's release: this package and pynvml."""

    def converge() -> dict[str, Any]:
        wanted = settings.parse(request["settings"], settings.salt_of_host())
        preview = check_mode or request["preview"]
        if wanted.state == "absent":
            return removal.preview(wanted) if preview else removal.apply(wanted)
        payload = plan.Payload(request["units"], request["release_digest"], release_directory)
        return apply.preview(wanted, payload) if preview else apply.apply(wanted, payload)

    return attempt(converge)
