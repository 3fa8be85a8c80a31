---
# meta/argument_specs.yml explains each of these.
mps_workloads_containers:
mps_workloads_group: default
mps_workloads_prune: false
mps_workloads_min_uptime: 10
mps_workloads_allow_disruption: false
