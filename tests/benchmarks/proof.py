"""The proof's share of a first rollout: the same rollout with the proof and without."""

from benchmarks.measure import medians, verdict
from testbed import Gpu, Host
from testbed.controller import Controller

TARGET_SECONDS = {2: 5, 8: 10}


def run(options):
    for count, target in TARGET_SECONDS.items():
        with_proof, without = _first_rollouts(options, count)
        share = with_proof - without
        goal = verdict(f"at most {target} s", share <= target)
        yield f"the proof's share of a first rollout, {count} GPUs", f"{share:.2f} s", f"{without:.2f} s", goal


def _first_rollouts(options, count):
    with Host("bench-proof") as host:

        def start_afresh():
            Host.start(host.name, gpus=[Gpu()] * count)

        start_afresh()
        ansible = Controller([host], options.directory)
        without, with_proof = medians(
            options.repeats,
            (start_afresh, lambda: ansible.rollout(mps_host_prove_caps=False)),
            (start_afresh, ansible.rollout),
        )
        if host.run("mps-health gpus").stdout.count(" PROVEN") != count:
            raise RuntimeError("A GPU was not proven, so the time means nothing.")
    return with_proof, without
