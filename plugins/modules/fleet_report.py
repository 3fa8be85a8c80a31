#!/usr/bin/python
# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_report
short_description: Print the health of every host of the play in one table, and save it as a file
version_added: 0.1.0
description:
  - Reads what M(gpushare.mps.mps_health_info) returned on each host of the play and prints one table, worst first.
    The C(gpushare.mps.health) playbook does both steps.
  - Runs on the controller and connects to no host. Use it with C(run_once).
  - A row has the host's own status (V(OK), V(IMPAIRED), V(INITIALIZING) or V(INSUFFICIENT_DATA)), or else
    V(MAINTENANCE), V(NOT_ROLLED_OUT), V(NO_GPU), V(UNREACHABLE), or V(FAILED) when the module gave no answer.
  - A host needs attention unless it is V(OK) without findings, is in V(MAINTENANCE) or has V(NO_GPU).
    A pending restart, a failing sink and the reporter's own problems are shown, but do not count.
options:
  registered:
    description: The name of the variable in which each host registered the result of M(gpushare.mps.mps_health_info).
    type: str
    required: true
  dest:
    description:
      - A file on the controller to write the report to, atomically, also when hosts need attention.
      - A name that ends in C(.html) gives a self-contained page. One that ends in C(.json) gives a document with
        C(formatVersion), C(generatedAt), C(counts), C(okHosts), C(serving) and C(hosts).
      - A relative path starts from the directory where Ansible was run. The file's directory must exist.
      - The report says when it was made, to the second, so a later run changes the file.
    type: path
  fail:
    description:
      - Whether to fail when a host needs attention.
      - Ansible books the failure of a C(run_once) task to the play's first host, whatever that host's health.
    type: bool
    default: true
attributes:
  action:
    description: Has an action plugin, which does all the work on the controller.
    support: full
  check_mode:
    description: Prints the table and says whether the file would change, but does not write it.
    support: full
  diff_mode:
    description: Shows how the file changes.
    support: partial
    details: Not for a report above 100 KiB, nor when the task fails.
seealso:
  - module: gpushare.mps.mps_health_info
author:
  - The gpushare.mps contributors (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Read each host's health
  gpushare.mps.mps_health_info:
  register: gpu_health
  ignore_unreachable: true

- name: Show the fleet and publish it as a page
  gpushare.mps.fleet_report:
    registered: gpu_health
    dest: /var/www/html/gpus.html
    fail: false
  run_once: true
  register: fleet

- name: Name the host with the most room
  ansible.builtin.debug:
    msg: "{{ fleet.ok_hosts | first }}"
  run_once: true
"""

RETURN = r"""
ok_hosts:
  description:
    - The hosts that are V(OK) and have no findings.
    - Roomiest first, by the most memory that remains on one shared GPU, then on all shared GPUs together.
  returned: success
  type: list
  elements: str
  sample: [gpu-03, gpu-01]
serving:
  description:
    - For each container's name, the hosts where it can take work, in the order of their names.
    - There the host is V(OK), and the container runs, is healthy and has no finding of its own.
  returned: success
  type: dict
  sample: {whisper: [gpu-01, gpu-03], embed: []}
attention_hosts:
  description: The hosts that need attention, worst first.
  returned: success
  type: list
  elements: str
  sample: [gpu-07]
dest:
  description: The absolute path of the report.
  returned: success, when O(dest) is given
  type: str
  sample: /var/www/html/gpus.html
"""
