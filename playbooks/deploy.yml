---
# mps_hosts  the hosts to deploy to (default: all)
# mps_batch  the sizes of the batches (default: 1, 4, 16, then 64 at a time)
- name: Find out what each host needs
  # Plain `all` would match only a host of that name.
  hosts: "{{ mps_hosts | default('all[0:]') }}"
  gather_facts: false
  become: true
  ignore_unreachable: true
  strategy: ansible.builtin.linear
  vars:
    __mps_workloads_preview: true
    __mps_workloads_require_healthy: true
  tasks:
    - &run_role
      name: Run the role
      block:
        - name: Run mps_workloads
          ansible.builtin.import_role:
            name: gpushare.mps.mps_workloads
      rescue:
        - name: Keep the failure for the summary
          ansible.builtin.set_fact:
            mps_workloads_result: "{{ ansible_failed_result }}"
          changed_when: ansible_failed_result is changed

    - name: Pick the hosts that have work
      ansible.builtin.import_tasks: tasks/note_progress.yml
      vars: {__mps_registered: mps_workloads_result, __mps_after: preview}

- name: Deploy, batch by batch
  # There is no note if the first play matched no host. The empty range then matches none either.
  hosts: "{{ hostvars.localhost.__mps_progress.waiting | default('all[2:1]') }}"
  serial: "{{ hostvars.localhost.__mps_progress.sizes | default(1) }}"
  gather_facts: false
  become: true
  ignore_unreachable: true
  strategy: ansible.builtin.linear
  tasks:
    - *run_role

    - name: Note how the batch went
      ansible.builtin.import_tasks: tasks/note_progress.yml
      vars: {__mps_registered: mps_workloads_result, __mps_after: batch}

    - name: Stop after a failed batch
      ansible.builtin.meta: end_play
      when: hostvars.localhost.__mps_progress.halted

- name: On impaired hosts, apply only what needs no MPS
  hosts: "{{ hostvars.localhost.__mps_progress.impaired | default('all[2:1]') }}"
  gather_facts: false
  become: true
  ignore_unreachable: true
  strategy: ansible.builtin.linear
  vars:
    __mps_workloads_require_healthy: true
  tasks:
    - *run_role

    - name: Note how it went
      ansible.builtin.import_tasks: tasks/note_progress.yml
      vars: {__mps_registered: mps_workloads_result, __mps_after: impaired}

- name: Fail the hosts that failed
  ansible.builtin.import_playbook: _fail.yml
