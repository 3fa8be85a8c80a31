"""Where things live on a host."""

from __future__ import annotations

ETC = "/etc/gpushare-mps"
CONFIG = f"{ETC}/config.json"
SECRETS = f"{ETC}/secrets.json"

LIB = "/usr/local/lib/gpushare-mps"
RELEASE = f"{LIB}/current"
COMMAND = "/usr/local/bin/mps-health"
UNITS = "/etc/systemd/system"
CGROUPS = "/sys/fs/cgroup"
SELINUX_MODE = "/sys/fs/selinux/enforce"

# Whatever a verdict depends on is in memory: it ends with the boot, and a full disk cannot freeze it.
RUN = "/run/gpushare-mps"
STATUS_FILE = f"{RUN}/report.json"
TRIGGER = f"{RUN}/trigger"
# Exists from before a rollout writes its units until systemd has read them.
RELOAD_DUE = f"{RUN}/reload-due"
QUIET = f"{RUN}/quiet.json"
ENGINE = f"{RUN}/engine.json"
PROVING = f"{RUN}/proving.json"
LAUNCH = f"{RUN}/launch.json"
CRASHES = f"{RUN}/crashes.json"
GPU_MODES = f"{RUN}/compute-modes.json"
GPU_MODES_LOCK = f"{RUN}/gpu-modes.lock"
DAEMON_LOG = f"{RUN}/daemon.log"
LEASES = f"{RUN}/leases.json"
HOST_LOCK = f"{RUN}/host.lock"
NAME_LOCKS = f"{RUN}/names.lock"
# What deploys have sent of our own code and of community.docker's.
CODE = f"{RUN}/code"
PROOF_LOCK = f"{RUN}/proof.lock"
LIVE_OUTBOX = f"{RUN}/outbox.json"
# A link to the pipe directory that exists only while the daemon is up. Containers mount through it, so without the
# daemon Docker cannot start them, and another pipe directory needs no new containers.
DAEMON_LINK = f"{RUN}/daemon"
CLIENTS = f"{DAEMON_LINK}/clients"
SHM = f"{RUN}/shm"

STATE = "/var/lib/gpushare-mps"
OUTBOX = f"{STATE}/outbox.json"
SUSPENDED = f"{STATE}/suspended.json"
PROOFS = f"{STATE}/proofs.json"
DEPLOYED = f"{STATE}/deployed.json"
CHANGES = f"{STATE}/changes"

DAEMON_UNIT = "nvidia-mps.service"
REPORTER_UNIT = "mps-health.service"
TIMER_UNIT = "mps-health.timer"
DAEMON_ENABLED = f"{UNITS}/multi-user.target.wants/{DAEMON_UNIT}"
TIMER_ENABLED = f"{UNITS}/timers.target.wants/{TIMER_UNIT}"
