---
# mps_hosts          the hosts to verify (default: all)
# mps_verify_memory  the cap to try; the GPU needs twice that left (default: 1GiB)
# mps_verify_gpu     the index or UUID of the GPU (default: wherever there is room)
# mps_verify_image   an image on the host that has python3 (default: one made of the host's own Python)
# mps_verify_user    the user in the container (default: the image's)
- name: Prove that memory caps are enforced
  # Plain `all` would match only a host of that name.
  hosts: "{{ mps_hosts | default('all[0:]') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Try a cap in a throwaway container
      gpushare.mps.cap_proof:
        memory: "{{ mps_verify_memory | default(omit) }}"
        gpu: "{{ mps_verify_gpu | default(omit) }}"
        image: "{{ mps_verify_image | default(omit) }}"
        user: "{{ mps_verify_user | default(omit) }}"
