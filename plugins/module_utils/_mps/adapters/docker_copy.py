"""The settings that make a copy of a container, in the engine's JSON. Pure rules."""

from __future__ import annotations

from collections.abc import Mapping

from .docker_types import NAMESPACE_FIELDS, SHARING, Json

_SHORT_ID = 12


def copy_settings(raw: Json, providers: Mapping[str, str], *, keeps_tag: bool) -> tuple[Json, dict[str, Json]]:
    """What to create the copy from, and the further networks to connect it to, since an older engine takes one."""
    config, host = dict(raw["Config"]), dict(raw["HostConfig"])
    for field in NAMESPACE_FIELDS:
        provider = (host.get(field) or "").removeprefix(SHARING)
        if host.get(field) == SHARING + provider:
            host[field] = SHARING + providers.get(provider, provider)
    # The engine filled these in, and would refuse them as a wish.
    if host["NetworkMode"].startswith(SHARING):
        config.update(Hostname="", Domainname="", ExposedPorts=None)
    elif config["Hostname"] == raw["Id"][:_SHORT_ID]:
        config["Hostname"] = ""
    # The copy gets the anonymous volumes of its original, and not new ones.
    if any(mount["Type"] == "volume" for mount in raw["Mounts"]) or host.get("VolumesFrom"):
        host["VolumesFrom"] = [raw["Id"]]
        host["Mounts"] = [m for m in host.get("Mounts") or [] if m["Type"] != "volume" or m.get("Source")]
    networks = {
        name: {key: network.get(key) for key in ("IPAMConfig", "Links", "Aliases")}
        for name, network in (raw["NetworkSettings"]["Networks"] or {}).items()
    }
    first = {name: networks.pop(name) for name in sorted(networks, key=lambda name: name != host["NetworkMode"])[:1]}
    image = config["Image"] if keeps_tag else raw["Image"]
    return {**config, "Image": image, "HostConfig": host, "NetworkingConfig": {"EndpointsConfig": first}}, networks
