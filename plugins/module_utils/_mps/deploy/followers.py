"""Adds the steps by which containers follow the providers of their namespaces. Pure rules."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from ..errors import MpsError
from ..ledger.holders import Container
from . import dependencies, namespaces
from .step import Action, Step


def add(
    steps: dict[str, Step], drafts: Mapping[str, Step], listed: Sequence[Container], suspended: Collection[str]
) -> dict[str, list[str]]:
    """Changes `steps`, and returns whom each follower follows. `drafts` also has the entries that needed no step."""
    follows: dict[str, list[str]] = {}
    for old in namespaces.in_start_order([container for container in listed if container.providers]):
        providers = (steps.get(provider.name) for provider in namespaces.providers(old, listed))
        moving = [step for step in providers if step and (step.starts or step.parks)]
        step = steps.get(old.name) or drafts.get(old.name)
        if not moving or (step is None and not namespaces.must_follow(old, suspended)):
            continue
        step = step or Step(old.name, Action.JUDGE, {"name": old.name, "state": "present"}, old, old.share)
        if namespaces.must_follow(old, suspended) and step.state == "present" and not step.creates:
            # Its entry leaves open whether it runs, so it goes on running.
            runs = all(provider.starts or provider.action is Action.REMOVE for provider in moving)
            step = step._replace(options={**step.options, "state": "started" if runs else "present"})
        follows[old.name] = [provider.name for provider in moving]
        if following := _following(step, moving):
            steps[old.name] = following
    return follows


def _following(step: Step, providers: Sequence[Step]) -> Step | None:
    """What the follower's step becomes, or None if it stays as it is."""
    named = dependencies.providers(step.options)
    for provider in providers:
        leaves = step.creates and provider.name not in named
        if provider.action is Action.REMOVE and step.should_run and not leaves:
            raise MpsError(
                f"{provider.name} cannot be removed, since {step.name} runs in its namespace. "
                f"Remove {step.name} too, or give it another provider."
            )
    if step.parks:
        return None
    if any(provider.creates for provider in providers):
        # Docker ties a container to its provider's id, so only a new one can follow.
        is_described = step.spec and step.options.get("image") and all(each.name in named for each in providers)
        return step._replace(action=Action.REPLACE, copies=not is_described, updates=step.updates and not is_described)
    if step.should_run and step.action in {Action.JUDGE, Action.UPDATE}:
        return step._replace(action=Action.RESTART)
    return None
