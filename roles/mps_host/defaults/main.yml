---
# meta/argument_specs.yml explains each of these.
mps_host_state: present
mps_host_allow_disruption: false

mps_host_gpus: all
mps_host_pipe_directory: /run/nvidia-mps
mps_host_exclusive_mode: false
mps_host_shm_size:
mps_host_prove_caps: true

mps_host_health_interval: 5
mps_host_health_timeout: 3
mps_host_health_retry_delay: 2
mps_host_health_failure_threshold: 3
mps_host_health_success_threshold: 1
mps_host_checks: []
mps_host_auto_restart: true

mps_host_sinks: []
mps_host_instance_id:
mps_host_metrics_directory:
