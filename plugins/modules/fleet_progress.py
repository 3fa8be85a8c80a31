#!/usr/bin/python
# Copyright (c) The gpushare.mps contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_progress
short_description: The bookkeeping of the playbooks rollout and deploy
version_added: 0.1.0
description:
  - Notes each host's outcome, picks the hosts of the next play, and prints the summary when none is left.
  - Use the playbooks. This module's options and results change without notice.
author: The gpushare.mps contributors (!UNKNOWN)
options:
  registered:
    description: The variable that holds each host's result.
    type: str
  after:
    description: Which play has just run. V(summary) fails the host with the reason that was noted for it.
    type: str
    required: true
    choices: [preview, batch, impaired, summary]
  batch:
    description: The sizes of the batches.
    type: raw
"""

EXAMPLES = r"""
- name: Roll out in batches
  ansible.builtin.import_playbook: gpushare.mps.rollout
"""

RETURN = r"""
progress:
  description: The progress so far, which the playbook keeps on localhost.
  returned: success
  type: dict
"""
