---
# Ansible ends a playbook once a whole batch has failed. So failures are held back until the summary is out.
- name: Fail the hosts that failed
  hosts: "{{ hostvars.localhost.__mps_progress.failed | default('all[2:1]') }}"
  gather_facts: false
  become: false
  tasks:
    - name: Fail with the reason
      gpushare.mps.fleet_progress:
        after: summary
