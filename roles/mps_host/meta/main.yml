---
galaxy_info:
  author: The gpushare.mps contributors
  description: Run the NVIDIA MPS daemon and its health reporter
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies: []
