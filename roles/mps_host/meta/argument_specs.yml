---
# The role reads values as people write them, and names the cause where it cannot. All but text are `raw`
# here, since Ansible's own check would refuse "3s" or an empty value, and would print a sink's secrets.
argument_specs:
  main:
    short_description: Run the NVIDIA MPS daemon and its health reporter
    description:
      - Checks that the host can run MPS, installs C(nvidia-mps.service), C(mps-health.service), C(mps-health.timer)
        and the command C(mps-health), and waits for a status that says OK.
      - A host without an NVIDIA GPU is skipped. One that does not come up healthy goes back to its last configuration.
      - It needs root. It sets C(mps_host_result), with the lists C(actions) and C(pending).
    author: The gpushare.mps contributors
    options:
      mps_host_state:
        description:
          - V(present), V(absent) or V(maintenance).
          - Maintenance drains and stops the MPS containers and stops the daemon, across reboots, until V(present).
        type: str
        default: present
      mps_host_allow_disruption:
        description:
          - Whether to drain clients for a restart of the daemon, to reload systemd although that could take a GPU from
            someone's container, and to remove MPS containers for V(absent). Otherwise such a change stays pending.
        type: raw
        default: false
      mps_host_gpus:
        description: The GPUs that the daemon serves, as a list of indexes or UUIDs, or V(all).
        type: raw
        default: all
      mps_host_pipe_directory:
        description: The daemon's own directory, of at most 88 bytes.
        type: str
        default: /run/nvidia-mps
      mps_host_exclusive_mode:
        description: Whether to put those GPUs in exclusive mode, so that nothing can use them past a running server.
        type: raw
        default: false
      mps_host_shm_size:
        description:
          - The size of the C(/dev/shm) that MPS containers share before driver 580, in MiB or as V(8GiB).
          - By default half of the host's memory. Only what is written to it takes memory.
        type: raw
      mps_host_prove_caps:
        description:
          - Whether a throwaway container must be refused above its memory cap on each shared GPU before the host is OK.
          - The proof runs where Docker is installed, and again after a change of the driver or the daemon's settings.
        type: raw
        default: true
      mps_host_health_interval:
        description: The seconds between probes. Above 5, it is rounded down to a multiple of 5.
        type: raw
        default: 5
      mps_host_health_timeout:
        description: The seconds that one probe may take.
        type: raw
        default: 3
      mps_host_health_retry_delay:
        description: The seconds between the starts of probes while a change of status is unconfirmed.
        type: raw
        default: 2
      mps_host_health_failure_threshold:
        description: A check is IMPAIRED after this many failures in a row.
        type: raw
        default: 3
      mps_host_health_success_threshold:
        description: A check is OK again after this many successes in a row.
        type: raw
        default: 1
      mps_host_checks:
        description:
          - A list of the site's own checks, each with a C(type) and an C(argv).
          - Exit status 0 or 1 is OK, 2 is IMPAIRED, and any other is INSUFFICIENT_DATA. The first line is the reason.
        type: raw
        default: []
      mps_host_auto_restart:
        description:
          - Whether to restart a container that escaped its limits or lost its server, if it has a restart policy.
        type: raw
        default: true
      mps_host_sinks:
        description:
          - A list of where events go besides the journal.
          - Each has a C(type). V(webhook) takes C(url) and C(headers), V(slack) takes C(url), V(eventbridge) takes
            C(bus), C(region) and C(endpoint_url), and V(command) takes C(argv).
        type: raw
        default: []
      mps_host_instance_id:
        description: The events' C(ec2InstanceId).
        type: str
      mps_host_metrics_directory:
        description: The directory of node_exporter's textfile collector. Without it, no metrics are written.
        type: str
