"""What an audit costs as the containers grow in number, and how soon each finding shows."""

from benchmarks.measure import fleet, on_host, verdict
from testbed import Gpu
from testbed.plays import entry

# A probe counts as delayed if the longest wait for one grows by more than this.
PROBE_SLACK = 0.5
FINDING_TARGET = 45
# Each takes 48 clients.
GPUS = [Gpu()] * 5


def cost(options):
    """Each container holds memory as an MPS client. The first size is the baseline of the others."""
    with fleet(options, "audit", gpus=GPUS) as ([host], ansible):
        idle = on_host(host, "audits.py", "probe_gap", "idle")
        first = None
        for count in options.audited:
            entries = [entry(f"app{n}", 144, command="cuda-hold 8") for n in range(count)]
            ansible.deploy(entries, mps_workloads_min_uptime=0)
            seconds = on_host(host, "audits.py", "cost", count, options.repeats)
            case, measured = f"An audit of {count} containers", f"{seconds * 1000:.0f} ms"
            if first is None:
                first = count, seconds
                yield case, measured, "", "none"
            else:
                growth, allowed = seconds / first[1], count / first[0]
                met = verdict(f"at most {allowed:g}x", growth <= allowed)
                yield case, f"{measured}, {growth:.1f}x", f"{first[1] * 1000:.0f} ms", met
            gap = on_host(host, "audits.py", "probe_gap", "audited")
            met = verdict(f"at most {PROBE_SLACK} s more", gap <= idle + PROBE_SLACK)
            yield "the longest wait for a probe, with an audit after each", f"{gap:.2f} s", f"{idle:.2f} s", met


def findings(options):
    """With default settings. Each fault comes alone, just after a look at the GPUs, which is the worst moment."""
    check = {"test": ["CMD-SHELL", "test ! -e /tmp/sick"], "interval": "1s", "retries": 1}
    crashing = ["sh", "-c", "until [ -e /tmp/crash ]; do sleep 0.2; done; sleep 1; exit 1"]
    entries = [
        entry("exits", 512, 0),
        entry("sick", 512, 0, healthcheck=check),
        entry("crashes", 512, 0, command=crashing, restart_policy="always"),
        entry("strays", 512, 0),
        entry("large", "20G", 1),
    ]
    with fleet(options, "findings") as ([host], ansible):
        ansible.deploy(entries, mps_workloads_min_uptime=0)
        for case, seconds in on_host(host, "audits.py", "findings").items():
            yield case, f"{seconds:.1f} s", "", verdict(f"{FINDING_TARGET} s", seconds <= FINDING_TARGET)
