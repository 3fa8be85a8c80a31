"""What `mps_health_info` would register on a fleet of any size. The same seed gives the same fleet."""

import random
import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

Result = dict[str, Any]

NOW = datetime.fromisoformat("2027-01-02T10:05:00+00:00")
WEDGED = "mps control daemon probe timed out after 3s (daemon wedged?)"
# Each story, and how many hosts in a hundred have it.
STORIES = {
    "ok": 86,
    "impaired": 2,
    "findings": 2,
    "pending": 2,
    "unreachable": 1,
    "failed": 1,
    "stale": 1,
    "not_rolled_out": 1,
    "initializing": 1,
    "maintenance": 1,
    "sink_down": 1,
    "no_gpu": 1,
}

_CHECKS = {
    "impaired": ("IMPAIRED", WEDGED),
    "stale": ("INSUFFICIENT_DATA", "the last report is 4 minutes old"),
    "initializing": ("INITIALIZING", "waiting for the control daemon's first answer since boot"),
    "maintenance": ("INITIALIZING", "the host is in maintenance"),
}
_MODELS = (("NVIDIA L4", 22563), ("NVIDIA L40S", 45458), ("NVIDIA H100", 80995))
_SERVICES = ("whisper", "embed", "rerank", "ocr", "tts", "detect", "caption", "translate", "classify", "segment")


def simulate_fleet(hosts: int, gpus: int = 8, seed: int = 0) -> dict[str, Result]:
    """Return each host's result by its name. Most are healthy."""
    rng = random.Random(seed)
    stories = rng.choices(list(STORIES), list(STORIES.values()), k=hosts)
    return {
        f"gpu-{number:0{len(str(hosts))}}": simulate_host(story, gpus, rng.getrandbits(32))
        for number, story in enumerate(stories, 1)
    }


def simulate_host(story: str = "ok", gpus: int = 2, seed: int = 0) -> Result:
    """Return the result of one host, for one of STORIES."""
    if story not in STORIES:
        raise ValueError(f"There is no story {story}. Choose from {', '.join(STORIES)}.")
    if story == "unreachable":
        return {"unreachable": True, "msg": "Failed to connect to the host via ssh: Connection timed out"}
    if story == "failed":
        return {"failed": True, "msg": "The module interpreter '/usr/bin/python3' was not found."}

    result: Result = {
        "rolled_out": story not in ("not_rolled_out", "no_gpu"),
        "has_gpu": story != "no_gpu",
        "maintenance": story == "maintenance",
        "pending": ["restart pending: mps_host_gpus changed"] if story == "pending" else [],
        "health": {"overallStatus": "INSUFFICIENT_DATA", "details": []},
        "gpus": [],
        "sinks": [],
        "problems": [],
    }
    if not result["rolled_out"]:
        return result

    rng = random.Random(seed)
    model = rng.choice(_MODELS)
    result["gpus"] = [_gpu(rng, index, *model) for index in range(gpus)]
    result["health"] = _health(rng, story)
    if story == "findings":
        names = [container["name"] for gpu in result["gpus"] for container in gpu["containers"]] or _SERVICES
        result["health"]["findings"] = [
            {"container": names[0], "kind": "OUTSIDE_MPS", "reason": "runs on the GPU outside MPS, without its limits"}
        ]
    if story == "sink_down":
        result["sinks"] = [{"name": "webhook", "waiting": 3, "dropped": 0, "error": "HTTP 503"}]
    return result


def _health(rng: random.Random, story: str) -> Result:
    status, reason = _CHECKS.get(story, ("OK", None))
    booted = NOW - timedelta(seconds=rng.randrange(3600, 30 * 86400))
    changed = NOW - timedelta(seconds=rng.randrange(10, 3600)) if reason else booted
    compute = _detail("ACCELERATED_COMPUTE", status, changed) | ({"statusReason": reason} if reason else {})
    return {"overallStatus": status, "details": [compute, _detail("CONTAINER_RUNTIME", "OK", booted)]}


def _detail(check: str, status: str, changed: datetime) -> Result:
    updated, since = (f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in (NOW, changed))
    return {"type": check, "status": status, "lastUpdated": updated, "lastStatusChange": since}


def _gpu(rng: random.Random, index: int, name: str, total: int) -> Result:
    dedicated = rng.random() < 0.1
    if dedicated:
        shares: Sequence[tuple[str, int]] = [("train", total)]
    else:
        services = rng.sample(_SERVICES, rng.choice((0, 2, 3, 3, 4)))
        shares = [(service, 1024 * rng.randint(total // 10240, total // 4096)) for service in services]
    remaining = total - sum(mib for _, mib in shares)
    if rng.random() < 0.15:
        remaining -= remaining // 3
    holders = [(f"{service}-{index}", mib, int(mib * rng.uniform(0.3, 0.95))) for service, mib in shares]
    return {
        "gpuId": f"GPU-{uuid.UUID(int=rng.getrandbits(128))}",
        "index": index,
        "name": name,
        "sharingMode": "DEDICATED" if dedicated else "NVIDIA_MPS" if shares else "IDLE",
        "totalMemoryInMiB": total,
        "remainingMemoryInMiB": remaining,
        "marginMemoryInMiB": 0,
        "containerCount": len(shares),
        "shared": True,
        "capProof": "PROVEN",
        "containers": [
            {"name": held, "memoryInMiB": mib, "usedMemoryInMiB": used, "cap": None if dedicated else "cooperative"}
            for held, mib, used in holders
        ],
        "processes": [
            {"pid": 4000 + number, "name": "python3", "container": held, "usedMemoryInMiB": used}
            for number, (held, _mib, used) in enumerate(holders)
        ],
    }
