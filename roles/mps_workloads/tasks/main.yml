---
- name: Plan, gate and run the containers
  gpushare.mps.workloads_state:
    request:
      containers: "{{ mps_workloads_containers }}"
      group: "{{ mps_workloads_group }}"
      prune: "{{ mps_workloads_prune }}"
      min_uptime: "{{ mps_workloads_min_uptime }}"
      allow_disruption: "{{ mps_workloads_allow_disruption }}"
      # The playbook deploy sets these two.
      preview: "{{ __mps_workloads_preview | default(false) }}"
      require_healthy: "{{ __mps_workloads_require_healthy | default(false) }}"
  register: mps_workloads_result
