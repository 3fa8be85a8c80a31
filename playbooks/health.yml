---
# mps_hosts        the hosts to ask (default: all)
# mps_report       a .json or .html file to write on the controller as well
# mps_health_fail  false goes on when hosts need attention, for a playbook that imports this one to steer work
- name: Report the health of the GPU fleet
  # Plain `all` would match only a host of that name.
  hosts: "{{ mps_hosts | default('all[0:]') }}"
  gather_facts: false
  become: false
  # The table needs every host's answer first, whatever strategy the user's configuration prefers.
  strategy: ansible.builtin.linear
  tasks:
    - name: Read each host's health
      gpushare.mps.mps_health_info:
      register: __mps_health
      # A host that gives no answer stays in the play to get its row. failed_when keeps a module's failure quiet, and
      # ignore_errors covers errors that arise before the module runs.
      failed_when: false
      ignore_errors: true
      ignore_unreachable: true

    - name: Sum up on the controller
      run_once: true # noqa: run-once[task]
      # Otherwise the first host's connection settings, which may be what is broken, would have to load.
      delegate_to: localhost
      block:
        - name: Show the fleet, worst first
          gpushare.mps.fleet_report:
            registered: __mps_health
            dest: "{{ mps_report | default(omit, true) }}"
            fail: "{{ mps_health_fail | default(true) }}"
          register: __mps_fleet

        - name: Set mps_ok_hosts and mps_serving on every host
          ansible.builtin.set_fact:
            mps_ok_hosts: "{{ __mps_fleet.ok_hosts }}"
            mps_serving: "{{ __mps_fleet.serving }}"

        # A play of its own would be skipped under --limit.
        - name: Set mps_ok_hosts and mps_serving on localhost
          ansible.builtin.set_fact:
            mps_ok_hosts: "{{ __mps_fleet.ok_hosts }}"
            mps_serving: "{{ __mps_fleet.serving }}"
          # It may go by its address, and facts are kept by the name that it really has.
          delegate_to: "{{ hostvars.localhost.inventory_hostname }}"
          delegate_facts: true
