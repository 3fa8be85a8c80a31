---
major_changes:
  - >-
    mps_workloads - one process on the host now owns a deploy. A second deploy of the same containers waits, a lost
    connection does not stop a change half-way, and after a kill or a reboot the reporter or the next deploy finishes or
    undoes it. Run ``rollout`` once after the upgrade, so that the reporter can do that.
minor_changes:
  - >-
    mps_workloads - entries take ``depends_on``, and the result has each container's outcome in ``containers``.
  - >-
    mps_workloads - containers in another container's namespace follow it through a deploy, maintenance and a repair.
  - >-
    mps_workloads - a replaced container with ``auto_remove`` can be put back.
  - >-
    mps_workloads - ``mps_workloads_lease_seconds`` has no effect, since a dead deploy's room is free at once. Remove
    it.
breaking_changes:
  - >-
    mps_workloads - a container must stay up for 10 s instead of 2 s, and a new container must now pass its health check
    too. Set ``mps_workloads_min_uptime`` to 2 for the shorter watch.
  - >-
    mps_workloads, mps_container_plan - a container whose entry did not change is no longer moved to another GPU to make
    room. Set ``mps_workloads_allow_disruption`` or the module's ``allow_disruption`` to true to allow that.
  - >-
    mps_workloads - a deploy refuses to change a container that another group made. To rename a group, first remove its
    containers under the old name.
  - >-
    mps_workloads - an entry without ``mps`` or ``gpus`` may no longer newly name a GPU that MPS containers share. Give
    it ``mps`` or ``gpus``, or name another GPU.
  - >-
    mps_workloads - a list may no longer stop or remove a container while another of its entries runs in that one's
    namespace. Give both the same state.
security_fixes:
  - >-
    mps_workloads, mps_container_plan - the values of a container's variables no longer reach the host's journal or an
    error message. Release 0.1.0 wrote them to the journal, so replace the secrets that you deployed with it.
bugfixes:
  - >-
    mps_workloads - a container that has not passed its watch fails each later deploy until it is well.
  - >-
    mps_workloads - an entry that only stops or starts a GPU container leaves it its share.
  - >-
    mps_workloads - a share keeps off the GPUs that another entry of the same list names.
