---
galaxy_info:
  author: The gpushare.mps contributors
  description: Run Docker containers that share NVIDIA GPUs under ceilings
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies: []
