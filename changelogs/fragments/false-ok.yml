---
breaking_changes:
  - >-
    mps_host role - a host that has Docker but not the NVIDIA container toolkit now fails its rollout, and is
    ``IMPAIRED``. Install ``nvidia-container-toolkit`` and restart Docker before you upgrade.
  - >-
    ``mps-health gpus`` exits with 3, and ``mps_health_info`` and the metrics list no GPUs, while the audit has no fresh
    result. A script that reads them must take that as unknown.
minor_changes:
  - >-
    Another MPS daemon on ``/tmp/nvidia-mps`` is the finding ``FOREIGN_DAEMON``, and each rollout names it.
  - >-
    mps_host role - if only a restart can mend the daemon and clients are attached, the rollout fails at once, changes
    nothing, and names ``mps_host_allow_disruption``. An unmounted shared ``/dev/shm`` is such a case, and no longer
    only a pending restart.
bugfixes:
  - >-
    An audit that hangs or keeps failing is the finding ``UNAUDITED`` within 45 s. One that hung was never noticed.
  - >-
    The host is ``IMPAIRED``, and takes no MPS container, while other users cannot enter the pipe directory or one above
    it, and while the shared ``/dev/shm`` is unmounted or closed.
