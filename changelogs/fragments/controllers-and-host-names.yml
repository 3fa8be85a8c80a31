---
minor_changes:
  - The controller may have ansible-core 2.16 or later. An older one is refused before any host is touched.
  - >-
    The playbook ``deploy`` passes over a host in maintenance, gives it the outcome ``maintenance``, and exits with 0.
    It used to call the host impaired and fail. Where that failure served as a reminder, run ``health`` instead.
breaking_changes:
  - >-
    The controller needs community.docker 4.0.1 or later, and every role and playbook refuses an older or missing one
    before any host is touched. Run ``ansible-galaxy collection install --upgrade community.docker``, and on
    ansible-core 2.16 name ``'community.docker:<5'``.
bugfixes:
  - >-
    The playbooks ``rollout`` and ``deploy`` took each host's name for a pattern. They did nothing on a host named
    ``GPU node 1`` and exited with 0, and changed the group ``prod`` in place of a host named ``prod 1``. With a host
    named ``127.0.0.1`` in the inventory, they changed no host at all. Any name now works.
    Where a play of your own takes its ``hosts`` from ``mps_ok_hosts``, pass the names through the new lookup
    ``gpushare.mps.host_pattern``.
