---
# The role reads values as people write them, and names the entry where it cannot. All but text are `raw` here.
argument_specs:
  main:
    short_description: Run Docker containers that share NVIDIA GPUs under ceilings
    description:
      - Places all of a host's containers together, and runs them through M(community.docker.docker_container).
      - An MPS container is started only while M(gpushare.mps.mps_probe) would be green. A replacement that does not
        come up is undone.
      - It needs root. It sets C(mps_workloads_result), with the list C(actions) and each container's outcome in
        C(containers).
    author: The gpushare.mps contributors
    options:
      mps_workloads_containers:
        description:
          - A list of entries. Each takes every option of M(community.docker.docker_container), and C(mps) or C(gpus).
          - C(mps) takes C(memory) (required, MiB or a size such as V(4GiB)), C(max_compute_percent) (1 to 100),
            C(priority) (V(normal) or V(low)), C(processes) and C(gpu) (an index or a UUID).
          - C(gpus) is a number of whole GPUs, or V(all). An entry with neither is passed on as written.
          - C(depends_on) lists the entries that must be up, and healthy if they have a check, before this one starts.
        type: raw
      mps_workloads_group:
        description: A name for this list. A deploy neither changes nor prunes the containers of another group.
        type: str
        default: default
      mps_workloads_prune:
        description: Whether to remove the GPU containers of this group that are no longer listed.
        type: raw
        default: false
      mps_workloads_min_uptime:
        description: The seconds that a container must stay up after its start to pass.
        type: raw
        default: 10
      mps_workloads_allow_disruption:
        description: Whether a container whose entry did not change may be restarted on another GPU, to make room.
        type: raw
        default: false
      mps_workloads_lease_seconds:
        description: Has no effect. The room that a deploy has planned is free as soon as that deploy ends or dies.
        type: raw
