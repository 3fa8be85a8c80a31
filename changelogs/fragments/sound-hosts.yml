---
minor_changes:
  - >-
    mps_host role - the daemon's unit turns persistence mode on for every GPU, and maintenance and removal restore it.
    Enter maintenance before you unload the driver.
bugfixes:
  - >-
    A driver that is slow to start is no longer called broken. A read of NVML may take 60 s, and meanwhile the host is
    ``INITIALIZING``. So an NVML that hangs shows as ``IMPAIRED`` after 70 s, where it took 30 s.
  - >-
    An error in NVML's bindings, or a crash, is quoted and fails the host. Such a host could be skipped as having no
    GPU.
  - >-
    The daemon's unit and the reporter go on when the Python of the last rollout is replaced by a newer one.
  - >-
    Events that wait for a sink are no longer lost when a rollout swaps the sink, fails and goes back.
  - >-
    A sink that answers very slowly times out after 15 s, and its error is shown.
  - >-
    A daemon that waits for a new MPS server is no longer called wedged, or restarted. The host is ``INITIALIZING`` for
    at most 90 s, and ``mps_probe`` waits for the server unless ``retries`` is given.
