---
- name: Note how far the fleet has got
  gpushare.mps.fleet_progress:
    registered: "{{ __mps_registered }}"
    after: "{{ __mps_after }}"
    batch: "{{ mps_batch | default(none) }}"
  register: __mps_noted
  run_once: true # noqa: run-once[task]
  become: false
  delegate_to: localhost

# A module's own facts would outlive the run in a fact cache, and are no variables without inject_facts_as_vars.
- name: Keep the note for the next play
  ansible.builtin.set_fact:
    __mps_progress: "{{ __mps_noted.progress }}"
  run_once: true # noqa: run-once[task]
  become: false
  # It may go by its address, and facts are kept by the name that it really has.
  delegate_to: "{{ hostvars.localhost.inventory_hostname }}"
  delegate_facts: true
