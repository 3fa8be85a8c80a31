# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: host_pattern
short_description: The pattern that matches exactly these hosts
version_added: 0.2.0
description:
  - A play's C(hosts) is a pattern, so a name such as V(prod 1) matches the group V(prod) and not the host.
    This lookup gives a pattern that matches the named hosts, in their order, and no others.
  - The pattern may refer to a host by its position in the inventory. Use it at once, and do not store it.
author: The gpushare.mps contributors (!UNKNOWN)
options:
  _terms:
    description: Names of hosts in the inventory, or lists of them. An empty list gives a pattern that matches no host.
    type: list
    elements: raw
    required: true
"""

EXAMPLES = r"""
- name: Find the hosts that take work
  ansible.builtin.import_playbook: gpushare.mps.health
  vars: {mps_health_fail: false}

- name: Reach only those
  hosts: "{{ query('gpushare.mps.host_pattern', hostvars.localhost.mps_ok_hosts) }}"
  gather_facts: false
  tasks:
    - name: Try the connection
      ansible.builtin.ping:
"""

RETURN = r"""
_list:
  description: The parts of the pattern.
  type: list
  elements: str
"""

from typing import Any

from ansible.constants import LOCALHOST
from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils._fleet.patterns import host_patterns


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **_options: Any) -> list[str]:
        names = [str(name) for name in self._flatten(terms)]  # type: ignore[no-untyped-call]
        inventory = variables["groups"]["all"]
        # Ansible makes up a localhost that the inventory lacks.
        if unknown := set(names).difference(inventory, LOCALHOST):
            raise AnsibleLookupError(f"The inventory has no host named {', '.join(map(repr, sorted(unknown)))}.")
        return host_patterns(names, inventory)
