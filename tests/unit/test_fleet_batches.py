"""The books of a rollout or a deploy."""

import pytest
from plugins.plugin_utils._fleet import batches


@pytest.mark.parametrize(
    ("value", "sizes"),
    [(None, [1, 4, 16, 64]), ("", [1, 4, 16, 64]), (5, [5]), ("1,25%", [1, "25%"]), ([2, "100%"], [2, "100%"])],
)
def test_sizes(value, sizes):
    assert batches.parse_sizes(value) == sizes


@pytest.mark.parametrize("value", [0, -1, 1.5, "0%", "101%", "all", True, [1, None]])
def test_a_size_that_ansible_would_take_for_all_hosts_is_refused(value):
    with pytest.raises(ValueError, match="mps_batch takes"):
        batches.parse_sizes(value)


@pytest.mark.parametrize(
    ("result", "before", "outcome"),
    [
        ({}, None, ["failed", "it failed before this playbook"]),
        ({"unreachable": True, "msg": "no route"}, ["not reached", ""], ["failed", "no route"]),
        ({"failed": True, "msg": "closed"}, ["impaired", "wedged"], ["impaired", "closed"]),
        ({"impaired": "wedged", "due": True}, None, ["impaired", "wedged"]),
        ({"failed": True, "impaired": "wedged", "msg": "refused"}, None, ["impaired", "refused"]),
        ({"failed": True, "impaired": "wedged", "msg": "refused"}, ["not reached", ""], ["failed", "refused"]),
        ({"failed": True, "changed": True, "actions": ["a"], "msg": "put back"}, None, ["failed", "put back"]),
        ({"maintenance": True, "impaired": "closed"}, None, ["maintenance", "passed over"]),
        ({"changed": True, "actions": []}, None, ["changed", ""]),
        ({"due": True, "actions": ["a"]}, None, ["not reached", ""]),
        ({"skip_reason": "no GPU"}, None, ["skipped", "no GPU"]),
        ({"actions": ["a"], "pending": ["p", "q"]}, None, ["restart pending", "p; q"]),
        ({"actions": list("abcdef")}, None, ["changed", "a; b; c; d; and 2 more"]),
        ({"actions": []}, ["impaired", "wedged"], ["unchanged", ""]),
    ],
)
def test_outcome(result, before, outcome):
    assert batches.outcome(result, before) == outcome


def test_the_summary_is_worst_first_and_one_line_a_host():
    outcomes = {"a": ["unchanged", ""], "gpu-b": ["changed", "x"], "c": ["failed", "\x1b[2Jwhy\nits log"]}
    assert batches.summary(outcomes).splitlines() == [
        r"c      failed   \x1b[2Jwhy",
        "gpu-b  changed  x",
        "",
        "Summary: 1 changed, 1 unchanged, 0 skipped, 0 restart pending, 1 failed.",
    ]
