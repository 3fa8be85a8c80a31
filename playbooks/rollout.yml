---
# mps_hosts  the hosts to roll out (default: all)
# mps_batch  the sizes of the batches (default: 1, 4, 16, then 64 at a time)
- name: Find out what each host needs
  # Plain `all` would match only a host of that name.
  hosts: "{{ mps_hosts | default('all[0:]') }}"
  gather_facts: false
  become: true
  ignore_unreachable: true
  strategy: ansible.builtin.linear
  tasks:
    - name: Look at the host
      block:
        - name: Run the preflight
          ansible.builtin.import_role:
            name: gpushare.mps.mps_host
            tasks_from: preflight
      rescue:
        - &keep_failure
          name: Keep the failure for the summary
          ansible.builtin.set_fact:
            mps_host_result: "{{ ansible_failed_result }}"

    - name: Pick the hosts that have work
      ansible.builtin.import_tasks: tasks/note_progress.yml
      vars: {__mps_registered: mps_host_result, __mps_after: preview}

- name: Roll out, batch by batch
  # There is no note if the first play matched no host. The empty range then matches none either.
  hosts: "{{ hostvars.localhost.__mps_progress.waiting | default('all[2:1]') }}"
  serial: "{{ hostvars.localhost.__mps_progress.sizes | default(1) }}"
  gather_facts: false
  become: true
  ignore_unreachable: true
  strategy: ansible.builtin.linear
  tasks:
    - name: Change the host
      block:
        - name: Converge
          ansible.builtin.import_role:
            name: gpushare.mps.mps_host
            tasks_from: converge
      rescue:
        - *keep_failure

    - name: Note how the batch went
      ansible.builtin.import_tasks: tasks/note_progress.yml
      vars: {__mps_registered: mps_host_result, __mps_after: batch}

    - name: Stop after a failed batch
      ansible.builtin.meta: end_play
      when: hostvars.localhost.__mps_progress.halted

- name: Fail the hosts that failed
  ansible.builtin.import_playbook: _fail.yml
