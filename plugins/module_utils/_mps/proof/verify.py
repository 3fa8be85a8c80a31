"""The playbook verify: the proof on one GPU, with the cap, image and user that are asked for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import config, values
from ..adapters import docker, nvml
from ..deploy.entry import Limits
from ..errors import MpsError
from ..health import proofs
from ..ledger.holders import VISIBLE_DEVICES
from . import gpus, launcher, steps

_LEAST_MIB = 64


class Wish(NamedTuple):
    limits: Limits
    image: str
    user: str


def parse(given: Mapping[str, object]) -> Wish:
    read = values.Variables(given, "mps_verify_").read
    mib = read("memory", values.memory_mib, steps.DEFAULT_MIB)
    if mib < _LEAST_MIB:
        raise MpsError(f"mps_verify_memory must be at least {_LEAST_MIB} MiB, since CUDA's own context counts.")
    limits = Limits(mib, gpu=read("gpu", values.gpu, None))
    return Wish(limits, read("image", values.text, ""), read("user", values.text, ""))


def counts(wish: Wish, error: steps.StepError | None) -> bool:
    """Whether the outcome is the GPU's. Another cap or user can explain a refusal, and an image anything."""
    is_broken = error is not None and isinstance(error.__cause__, steps.BrokenCapError)
    return not wish.image and (is_broken or (not wish.user and wish.limits.memory_mib == steps.DEFAULT_MIB))


def run(wish: Wish, pynvml_directory: str | None, *, check_mode: bool) -> dict[str, Any]:
    if config.load() is None and not nvml.has_gpu(pynvml_directory):
        return {"skipped": True, "msg": nvml.NO_GPU}
    if not docker.is_installed():
        raise MpsError("Docker is not installed, so no container can be verified.")
    if wish.image and docker.image(wish.image) is None:
        raise MpsError(f"mps_verify_image is {wish.image}, which this host does not have. Pull it first.")
    if check_mode:
        planned = launcher.plan(launcher.NAME, steps.room_for(wish.limits), None, pynvml_directory)
        return {"msg": f"would try a cap of {wish.limits.memory_mib} MiB on {planned['env'][VISIBLE_DEVICES]}"}

    current = config.require()
    recorded = not proofs.why_not_needed(current)
    with proofs.lock():
        try:
            with launcher.Launcher(current, wish.image, wish.user) as launch:
                gpu = steps.prove(launch, wish.limits)
        except steps.StepError as error:
            if recorded and error.gpu and counts(wish, error):
                gpus.record(current, {error.gpu: gpus.outcome_of(error)})
            raise
        if recorded and counts(wish, None):
            gpus.record(current, {gpu: proofs.Proof(proofs.PROVEN)})
    return {"msg": steps.shown(gpu, wish.limits)}
