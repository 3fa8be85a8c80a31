"""The variables of the role mps_host, as people write them."""

import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, seed
from hypothesis import strategies as st

from _mps.errors import MpsError
from _mps.host.settings import parse

ROOT = Path(__file__).parents[2]
HOOK = {"type": "webhook", "url": "https://example.org/s3cret"}


def role_file(name):
    return yaml.safe_load((ROOT / "roles/mps_host" / name).read_text())


DEFAULTS = role_file("defaults/main.yml")
NAMES = [name.removeprefix("mps_host_") for name in DEFAULTS]


def test_the_defaults_the_argument_spec_the_manual_and_the_core_agree():
    options = role_file("meta/argument_specs.yml")["argument_specs"]["main"]["options"]
    manual = re.findall(r"^\| `(mps_host_\w+)` \| (?:`(.*?)` )?\|", (ROOT / "docs/host.md").read_text(), re.MULTILINE)
    assert {name: option.get("default") for name, option in options.items()} == DEFAULTS
    assert {name: yaml.safe_load(default) for name, default in manual} == DEFAULTS
    assert parse(dict(zip(NAMES, DEFAULTS.values(), strict=True))) == parse({})


@pytest.mark.parametrize("name", NAMES)
def test_every_variable_reaches_the_core_and_is_checked(name):
    assert re.search(rf"\bmps_host_{name}\b", role_file("vars/main.yml")["__mps_host_settings"][name])
    with pytest.raises(MpsError, match=f"mps_host_{name} "):
        parse({name: {"no": "variable is a mapping"}})
    assert parse({name: " "}) == parse({name: None}) == parse({})


@pytest.mark.parametrize(
    ("value", "selectors"),
    [
        ("ALL", []),
        (["all"], []),
        (0, ["0"]),
        ("0, 2", ["0", "2"]),
        ("['GPU-a', 1]", ["GPU-a", "1"]),
    ],
)
def test_gpus(value, selectors):
    assert parse({"gpus": value}).config.daemon.gpus == selectors


def test_strings_read_as_their_values():
    typed = {"exclusive_mode": True, "health_timeout": 1.5, "shm_size": 2048, "sinks": [HOOK], "state": "maintenance"}
    strings = {
        "exclusive_mode": "Yes",
        "health_timeout": "1.5s",
        "shm_size": "2GiB",
        "sinks": '[{"Type": "Webhook", "URL": "https://example.org/s3cret"}]',
        "state": "Maintenance ",
    }
    assert parse(strings) == parse(typed)
    assert parse({"pipe_directory": "//srv/./mps/"}).config.daemon.pipe_directory == "/srv/mps"
    assert parse({"pipe_directory": "/" + "x" * 87})


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("state", "stopped", "one of present, absent, maintenance"),
        ("gpus", [], "empty list"),
        ("gpus", [1.0], "the index or the UUID"),
        ("pipe_directory", "run/mps", "absolute path"),
        ("pipe_directory", "/run/a\nb", "absolute path"),
        ("pipe_directory", "/" + "é" * 44, "89 bytes long"),
        ("pipe_directory", "/tmp/nvidia-mps/", "container toolkit"),
        ("pipe_directory", "/tmp/nvidia-mps/ours", "container toolkit"),
        ("pipe_directory", "/dev/shm/mps", "one of its own"),
        ("pipe_directory", "/run/x/../gpushare-mps", "its own files"),
        ("metrics_directory", "/etc", "may not write"),
        ("health_interval", 0, "from 1 to 3600"),
        ("health_failure_threshold", 1.5, "whole number"),
        ("checks", [{"type": "container_runtime", "argv": ["true"]}], "a name of its own"),
        ("checks", [{"type": "A", "argv": ["true"]}, {"type": "a", "argv": ["true"]}], "Entry 2"),
        ("checks", [{"type": "A", "argv": "check s3cret"}], "argv must be a list"),
        ("checks", [{"type": "A", "argv": [True]}], "in quotes"),
        ("sinks", HOOK, "must be a list"),
        ("sinks", [HOOK] * 33, "the limit is 32"),
        ("sinks", [{**HOOK, "type": "mail"}], "one of webhook"),
        ("sinks", [{**HOOK, "argv": ["x"]}], "unknown key 'argv'"),
        ("sinks", [{**HOOK, "url": "file:///s3cret"}], "http or https"),
        ("sinks", [{**HOOK, "url": "http://example.org:s3cret"}], "http or https"),
        ("sinks", [{**HOOK, "url": "https://me:s3cret@example.org"}], "Authorization header"),
        ("sinks", [{**HOOK, "headers": {"X-Token": "s3cret\r\nHost: x"}}], "one line"),
    ],
)
def test_a_refusal_names_the_variable_and_no_secret(name, value, complaint):
    with pytest.raises(MpsError, match=complaint) as caught:
        parse({name: value})
    assert f"mps_host_{name}" in str(caught.value)
    assert "s3cret" not in str(caught.value)


def test_a_sink_keeps_its_id_through_a_new_token_and_a_new_order():
    other = {"type": "command", "argv": ["true"]}
    first, twin, _ = parse({"sinks": [HOOK, HOOK, other]}).secrets.sinks
    _, renewed = parse({"sinks": [other, {**HOOK, "headers": {"Authorization": "new"}}]}).secrets.sinks
    assert first["id"] == renewed["id"] != twin["id"]
    assert first["id"] != parse({"sinks": [HOOK]}, salt="another host's").secrets.sinks[0]["id"]
    assert (first["name"], twin["name"]) == ("webhook-1", "webhook-2")


WORDS = st.sampled_from(["type", "url", "argv", "headers", "bus", "webhook", "command", "eventbridge", "http://["])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@seed(5)
@given(st.sampled_from(NAMES), ANYTHING)
def test_any_value_is_read_or_refused_by_name(name, value):
    try:
        parse({name: value})
    except MpsError as error:
        assert f"mps_host_{name}" in str(error)  # noqa: PT017 (most values are refused, but not all)
