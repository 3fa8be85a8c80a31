---
# mps_hosts                  the hosts to take the collection off (default: all)
# mps_host_allow_disruption  true drains and removes the MPS containers first
- name: Remove the daemon and its health reporter
  # Plain `all` would match only a host of that name.
  hosts: "{{ mps_hosts | default('all[0:]') }}"
  gather_facts: false
  become: true
  vars:
    # An mps_host_state among the extra variables would win over a variable of that name.
    __mps_host_state: absent
  roles:
    - gpushare.mps.mps_host
