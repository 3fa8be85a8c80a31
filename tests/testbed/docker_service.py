"""Changes the Docker engine inside a test host."""

from __future__ import annotations

import json

from testbed.host import Host
from testbed.observe import eventually

# After this script, `docker inspect` of any container gets no answer, while Docker answers all else.
HANG_INSPECT = """
    systemd-run --unit=hanging-docker python3 /opt/testbed/hanging_docker.py
    until [ -e /run/docker-real.sock ] && [ ! -e /run/docker.sock.new ]; do sleep 0.05; done
"""

_SETTINGS = "/etc/docker/daemon.json"


def configure(host: Host, settings: dict[str, object]) -> None:
    """Adds these to the engine's settings, and restarts it."""
    host.write(_SETTINGS, json.dumps({**json.loads(host.read(_SETTINGS)), **settings}))
    host.run("systemctl restart docker")


def stop(host: Host, units: str = "docker.service") -> None:
    # A connection that was made while Docker ran, and still waits in its socket, starts it again.
    script = f"systemctl stop {units}; sleep 1; systemctl is-active docker"
    eventually(lambda: host.run(script, check=False).stdout == "inactive\n", "Docker to stay stopped")
