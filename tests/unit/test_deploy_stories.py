"""What a deploy does and says, one story at a time, on the host in memory."""

import pytest

from _mps.audit import excuses, services
from _mps.audit.findings import Found
from _mps.deploy import deployed, redaction, restarts, suspended
from _mps.errors import MpsError
from _mps.ledger import leases
from _mps.ledger.accounts import Lease
from _mps.ledger.holders import PARKED
from _mps.ledger.share import DEDICATED, Share
from model.host import Host, mps, plain

ON_GPU_0 = {"device_requests": [{"driver": "nvidia", "device_ids": ["0"], "capabilities": [["gpu"]]}]}


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def outcomes(result):
    return {name: told["outcome"] for name, told in result["containers"].items()}


def gpu_of(host, name):
    return host.named(name).share.gpus[0]


def starts(host):
    return [container.name for _actor, verb, container in host.docker.log if verb == "start"]


def refuse(host, method, name):
    """Makes one call of the engine fail for the container that has this name now."""
    key, real = host.ids()[name], getattr(host.docker, method)

    def refusing(container, *arguments, **options):
        if container == key:
            raise MpsError("Docker answered: the device is busy")
        return real(container, *arguments, **options)

    setattr(host.docker, method, refusing)
    return lambda: delattr(host.docker, method)


def test_a_swap_whose_second_stop_fails_puts_the_first_back(host):
    host.deploy([mps("one", 10, gpu=0), mps("two", 10, gpu=1)])
    before = host.ids()
    refuse(host, "stop", "one")

    result = host.deploy([mps("one", 10, gpu=1), mps("two", 10, gpu=0)])

    assert (host.ids(), host.running()) == (before, {"one", "two"})
    assert (result["failed"], result["changed"]) == (True, True)
    assert "The previous two was put back." in result["msg"]
    assert "The previous one runs on, but could not be restarted" in result["msg"]


def test_an_old_container_that_cannot_be_removed_is_said_so_and_goes_later(host):
    host.deploy([mps("app", 4)])
    mend = refuse(host, "remove", "app")

    result = host.deploy([mps("app", 8)])

    assert outcomes(result) == {"app": "replaced"}
    assert f"The change stands, but app{PARKED} could not be removed yet" in result["msg"]
    assert host.named("app").share.memory_mib == 8192
    mend()
    host.report()
    assert set(host.ids()) == host.running() == {"app"}


def test_a_gate_that_closes_while_the_old_container_stops_lets_nothing_start_until_it_opens(host):
    host.deploy([mps("app", 4)])
    before = host.ids()
    host.docker.on_change = lambda: setattr(host, "closed", None if host.running() else "the daemon is down")

    result = host.deploy([mps("app", 8)])

    assert "app was not started: the daemon is down" in result["msg"]
    assert (outcomes(result), host.ids(), host.running()) == ({"app": "stopped"}, before, set())
    host.docker.on_change, host.closed = lambda: None, None
    host.report()
    assert (host.ids(), host.running()) == (before, {"app"})


def test_a_container_stays_suspended_while_its_gpu_has_failed_the_proof(host):
    host.deploy([mps("app", 4, gpu=0), mps("other", 4, gpu=1)])
    suspended.add(host, host.ids().values())
    for key in host.ids().values():
        host.docker.stop(key)
    host.failed_gpus = {"GPU-0": "the proof failed"}

    assert suspended.resume(host, retry=False) == ["app could not be started again. the proof failed"]
    assert host.running() == {"other"}
    host.failed_gpus = {}
    host.report()
    assert host.running() == {"app", "other"}


@pytest.mark.parametrize(("command", "said"), [("sick", "failed its health check"), ("crash", "keeps exiting")])
def test_a_new_container_fails_every_deploy_until_it_is_well(host, command, said):
    bad = [mps("app", 4, command, restart_policy="always")]
    first, second = host.deploy(bad), host.deploy(bad, min_uptime=0)

    assert [(said in run["msg"], run["changed"]) for run in (first, second)] == [(True, True), (True, False)]
    assert second["containers"]["app"] == {"outcome": "unchanged", "failed": True}
    assert not host.deploy([mps("app", 4)]).get("failed")


def test_an_unhealthy_replacement_goes_back_as_soon_as_docker_says_so(host):
    host.deploy([mps("app", 4)])
    began = host.clock.now

    result = host.deploy([mps("app", 4, "sick", state="healthy")], min_uptime=300)

    assert "app failed its health check" in result["msg"]
    assert host.clock.now - began < 10


def test_a_container_with_auto_remove_is_put_back_as_a_copy(host):
    host.deploy([mps("app", 4, auto_remove=True)])

    result = host.deploy([mps("app", 8, "crash", auto_remove=True)])

    assert outcomes(result) == {"app": "put back"}
    assert (set(host.ids()), host.running(), host.named("app").share.memory_mib) == ({"app"}, {"app"}, 4096)


def test_a_first_deploy_of_sixteen_programs_waits_once(host):
    began = host.clock.now
    host.deploy([plain(f"app{number}", f"serve {number}") for number in range(16)])

    assert starts(host) == [f"app{number}" for number in range(16)]
    assert 10 <= host.clock.now - began < 15


def test_replacements_go_one_at_a_time_and_a_failure_stops_the_rest(host):
    host.deploy([plain(name) for name in ("one", "two", "three")])

    result = host.deploy([plain("one", "serve 2"), plain("two", "crash"), plain("three", "serve 2")])

    assert outcomes(result) == {"one": "replaced", "two": "put back", "three": "not reached"}


def test_a_dependent_starts_once_its_dependency_is_healthy(host):
    host.deploy([plain("app", depends_on=["db"]), plain("other"), plain("db", healthcheck="yes")])

    assert starts(host) == ["db", "app", "other"]
    assert host.named("app").started_at - host.named("db").started_at >= 3


def test_nothing_is_stopped_for_a_container_whose_dependency_is_unwell(host):
    host.deploy([plain("db", healthcheck="yes"), plain("app", depends_on="db")])
    host.docker.options[host.ids()["db"]]["command"] = "sick"
    before = host.named("app")

    result = host.deploy([{"name": "db"}, plain("app", "serve 2", depends_on="db")])

    assert "db failed its health check" in result["msg"]
    assert (result["changed"], host.named("app")) == (False, before)


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        (
            [plain("app", depends_on=["bd"]), plain("db")],
            "names bd, which is not in the list. The list has first, app, db.",
        ),
        ([plain("app", depends_on=["app"])], "cycle: app -> app"),
        ([plain("aa", depends_on=["bb"]), plain("bb", pid_mode="container:aa")], "in a cycle"),
        ([plain("aa", depends_on=["bb"]), plain("bb", volumes_from=["aa:ro"])], "in a cycle"),
        ([plain("app", depends_on=["db"]), plain("db", state="stopped")], "whose state is stopped"),
        ([plain("app", depends_on={"db": {"condition": "service_healthy"}})], "must be a list of names"),
    ],
)
def test_a_bad_depends_on_is_refused_before_anything_changes(host, entries, said):
    assert said in host.deploy([plain("first"), *entries])["msg"]
    assert not host.ids()


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("command", ["serve 2", "crash"])
def test_a_follower_ends_in_its_providers_namespace(host, command, listed):
    front, last = mps("front", 2, network_mode="container:model"), plain("last", network_mode="container:front")
    host.deploy([last, front, mps("model", 4)])

    host.deploy([*([mps("front", 1, network_mode="container:model")] if listed else []), mps("model", 4, command)])

    assert host.running() == set(host.ids()) == {"model", "front", "last"}
    for follower, provider in (("front", "model"), ("last", "front")):
        assert host.named(follower).providers == (host.named(provider).id,)
        assert host.named(follower).started_at > host.named(provider).started_at


@pytest.mark.parametrize("front", [{"name": "front"}, {"name": "front", "state": "present"}, plain("front")])
def test_a_follower_whose_entry_does_not_describe_it_follows_as_a_copy(host, front):
    host.deploy([plain("model"), plain("front", network_mode="container:model", env={"KEEP": "yes"})])

    host.deploy([plain("model", "serve 2"), front])

    after = host.named("front")
    assert (after.running, after.access.env, after.providers) == (True, {"KEEP": "yes"}, (host.named("model").id,))


@pytest.mark.parametrize(
    "entries",
    [
        [mps("model", 4, state="stopped"), plain("front", network_mode="container:model")],
        [{"name": "model", "state": "absent"}],
        [plain("front", network_mode="container:model")],
        [],
    ],
)
def test_a_provider_is_not_taken_from_a_follower_that_is_to_run(host, entries):
    host.deploy([mps("model", 4), plain("front", network_mode="container:model")])

    result = host.deploy(entries, prune=True)

    assert ("namespace" in result["msg"], host.running()) == (True, {"model", "front"})


@pytest.mark.parametrize(("command", "provider"), [("serve", "second"), ("crash", "first")])
def test_a_provider_stays_until_its_follower_has_passed_elsewhere(host, command, provider):
    host.deploy([mps("first", 4), plain("front", network_mode="container:first")])

    host.deploy([mps("second", 4), plain("front", command, network_mode="container:second")], prune=True)

    assert set(host.ids()) == host.running() == {provider, "front"}
    assert host.named("front").providers == (host.named(provider).id,)


def test_a_closed_gate_holds_the_provider_of_an_mps_container_and_lets_the_rest_through(host):
    front = mps("front", 4, network_mode="container:pod")
    host.deploy([plain("pod"), front])
    host.closed = "the daemon is down"

    result = host.deploy([plain("pod", "serve 2"), front, plain("other")])

    assert outcomes(result) == {"pod": "refused", "front": "refused", "other": "created"}


def test_a_job_that_a_killed_deploy_left_running_is_awaited_and_judged(host):
    entries = [plain("job", "crash", detach=False), plain("app", depends_on=["job"])]
    host.deploy(entries)
    host.docker.start(host.ids()["job"])

    result = host.deploy(entries)

    assert ("job ended with status 3" in result["msg"], set(host.ids())) == (True, {"job"})


def test_a_replacement_that_docker_cannot_remove_does_not_keep_the_old_one_down(host):
    host.deploy([plain("db", restart_policy="always")])
    before = host.ids()["db"]

    def remove(key, **_options):
        host.docker.mark_dead(key)
        raise MpsError("Docker answered: the device is busy")

    host.docker.remove = remove
    result = host.deploy([plain("db", "sick", restart_policy="always")])

    assert (outcomes(result), host.ids()["db"], host.running()) == ({"db": "put back"}, before, {"db"})


def test_a_dependency_gets_no_longer_than_its_healthy_wait_timeout(host):
    db = plain("db", healthcheck="yes", state="healthy", healthy_wait_timeout=1)
    assert "db did not become healthy within" in host.deploy([db, plain("app", depends_on=["db"])])["msg"]


def test_a_mistyped_pull_is_refused(host):
    assert "app: pull must be one of never, missing, always" in host.deploy([plain("app", pull="allways")])["msg"]


def test_a_repair_takes_the_followers_along(host):
    host.deploy([mps("model", 4), plain("front", network_mode="container:model")])

    assert restarts.start_anew(host, host.named("model"))

    assert starts(host) == ["model", "front"] * 2


def test_a_deploy_restarts_a_follower_whose_provider_docker_restarted(host):
    entries = [mps("model", 4), plain("front", network_mode="container:model")]
    host.deploy(entries)
    host.docker.restart(host.ids()["model"])

    assert outcomes(host.deploy(entries)) == {"model": "unchanged", "front": "restarted"}
    assert not host.deploy(entries)["changed"]


@pytest.mark.parametrize("more", [{}, {"image": "image"}, {"mps": {"memory": 1}}])
def test_an_entry_that_only_stops_a_container_leaves_it_its_share(host, more):
    host.deploy([mps("whisper", 10, gpu=0)])
    before = host.named("whisper")
    stop = {"name": "whisper", "state": "stopped", **more}

    assert outcomes(host.deploy([stop, mps("other", 10)])) == {"whisper": "stopped", "other": "created"}

    assert (host.named("whisper").share, host.drained, gpu_of(host, "other")) == (before.share, [before.id], "GPU-1")
    assert not host.deploy([stop])["changed"]


def test_an_entry_that_only_starts_a_container_goes_through_the_gate(host):
    host.deploy([mps("whisper", 4, state="stopped")])
    host.closed = "the daemon is down"
    assert "the daemon is down" in host.deploy([{"name": "whisper"}])["msg"]

    host.closed = None
    assert outcomes(host.deploy([{"name": "whisper"}])) == {"whisper": "started"}
    assert host.named("whisper").is_mps


@pytest.mark.parametrize("theirs", [mps("app", 4), plain("app")])
@pytest.mark.parametrize("ours", [mps("app", 2), plain("app", "serve 2"), {"name": "app", "state": "absent"}])
def test_another_groups_container_is_refused(host, theirs, ours):
    host.deploy([theirs], group="a")
    before = host.ids()

    assert "app belongs to the group a" in host.deploy([ours], group="b", prune=True)["msg"]
    host.deploy([], group="b", prune=True)
    assert host.ids() == before


def test_a_neighbour_moves_only_with_the_opt_in(host):
    host.deploy([mps("api", 6, gpu=0), mps("asr", 9, gpu=1)])
    host.deploy([mps("embed", 3)])
    before = host.ids()
    wanted = [mps("api", 6, gpu=0), mps("asr", 12, gpu=1), mps("embed", 3)]

    refused = host.deploy(wanted)

    assert "moving embed from GPU 1 to GPU 0" in refused["msg"]
    assert "mps_workloads_allow_disruption: true" in refused["msg"]
    assert (refused["changed"], host.ids()) == (False, before)
    assert outcomes(host.deploy(wanted, allow_disruption=True))["embed"] == "replaced"


def test_a_neighbour_that_is_replaced_anyway_may_move(host):
    host.deploy([mps("api", 6, gpu=0), mps("asr", 9, gpu=1)])
    host.deploy([mps("embed", 3)])

    result = host.deploy([mps("api", 6, gpu=0), mps("asr", 12, gpu=1), mps("embed", 3, "serve 2")])

    assert (result.get("msg"), gpu_of(host, "embed")) == (None, "GPU-0")


@pytest.mark.parametrize(
    "naming",
    [
        ON_GPU_0,
        {"device_requests": [{"count": "1", "capabilities": [["gpu"]]}]},
        {"runtime": "nvidia", "env": {"NVIDIA_VISIBLE_DEVICES": "GPU-0"}},
        {"devices": ["/dev/nvidia0:/dev/nvidia0"]},
    ],
)
def test_a_share_keeps_off_a_gpu_that_another_entry_names(host, naming):
    host.deploy([mps("big", 10), plain("legacy", **naming)])
    assert gpu_of(host, "big") == "GPU-1"


def test_an_entry_may_not_name_a_gpu_that_is_shared(host):
    host.deploy([mps("app", 4, gpu=0)])
    assert "legacy names a GPU that is shared by app" in host.deploy([plain("legacy", **ON_GPU_0)])["msg"]


def test_a_check_tells_what_the_real_run_then_does(host):
    front = plain("front", network_mode="container:model")
    host.deploy([mps("model", 4), front, mps("gone", 2), plain("rest"), plain("tuned"), plain("same")])
    wanted = [mps("model", 8), front, plain("rest", state="stopped"), plain("tuned", restart_policy="always")]
    wanted += [plain("same"), mps("new", 2)]
    before = dict(host.docker.all)

    checked = host.deploy(wanted, prune=True, check_mode=True)

    assert host.docker.all == before
    assert {**checked, "warnings": []} == host.deploy(wanted, prune=True)
    assert sorted(outcomes(checked).values()) == sorted(
        ["removed", "replaced", "replaced", "stopped", "updated", "unchanged", "created"]
    )


@pytest.mark.parametrize(
    "mistake",
    [
        {"env": {"TOKEN:hush": None}},
        {"env": {"TOKEN=hush": None}},
        {"env": {"TOKEN=hush": ""}},
        {"env": {"TOKEN": "a", "hush": None}},
        {"env": {"TOKEN": "hush\0"}},
        {"env": {"TOKEN": ["hush"]}},
        {"env": ["TOKEN=hush"]},
        {"TOKEN:hush": None},
    ],
)
@pytest.mark.parametrize("entry", [mps("app", 1), plain("app")])
def test_a_mistyped_variable_is_refused_without_its_value(host, entry, mistake):
    message = host.deploy([{**entry, **mistake}])["msg"]
    assert message.startswith("app: ")
    assert "hush" not in message


@pytest.mark.parametrize(
    ("value", "text", "shown"),
    [
        ("hush", "cannot log in with hush!", "cannot log in with ********!"),
        ('hu"sh', 'invalid "hu\\"sh"', 'invalid "********"'),
        ("-----BEGIN\nc2VjcmV0", "bad line c2VjcmV0", "bad line ********"),
        ('"quoted"', "no such model quoted", "no such model ********"),
        ("1", "TOKEN=1 and status 1", "TOKEN=******** and status 1"),
    ],
)
def test_a_value_is_hidden_in_foreign_text(value, text, shown):
    assert redaction.hide(text, [("TOKEN", value)]) == shown


def test_a_change_excuses_its_own_container_and_not_one_that_it_waits_for(host):
    host.deploy([mps("model", 4), plain("job", depends_on=["model"])])
    found = [Found("model", "DOWN", ""), Found("job", "DOWN", ""), Found("job", "ESCAPED", "")]
    counted = []

    def look():
        if f"job{PARKED}" in host.ids():
            counted.append(excuses.unexcused(found, (), host.root))

    host.docker.on_change = look
    host.deploy([mps("model", 4), plain("job", "serve2", depends_on=["model"])])

    assert counted
    assert all(each == [found[0], found[2]] for each in counted)


def test_the_note_follows_a_way_back_to_a_copy(host):
    host.deploy([plain("proxy", auto_remove=True)])
    before = host.ids()["proxy"]

    host.deploy([plain("proxy", "crash", auto_remove=True)])

    assert deployed.load(host.root)["proxy"]["id"] == host.ids()["proxy"] != before


def test_the_note_follows_a_change_whose_deploy_was_killed_after_it_had_passed(host):
    host.deploy([plain("proxy")])

    def die(*_arguments, **_options):
        raise SystemExit

    host.docker.remove = die
    with pytest.raises(SystemExit):
        host.deploy([plain("proxy", "serve2")])
    del host.docker.remove
    host.report()

    note = deployed.load(host.root)["proxy"]
    assert ({"proxy": note["id"]}, note["spec"]) == (host.ids(), "")


@pytest.mark.parametrize(("first", "refused"), [({"gpus": 2}, True), (ON_GPU_0, False)])
def test_an_entry_may_not_name_a_gpu_that_was_promised_whole(host, first, refused):
    host.deploy([plain("train", **first)], group="other")
    result = host.deploy([plain("legacy", **ON_GPU_0)])
    assert ("names a GPU that is held by train" in result.get("msg", ""), "legacy" in host.ids()) == (
        refused,
        not refused,
    )


@pytest.mark.parametrize("only_names", [False, True])
def test_an_entry_may_not_name_a_gpu_that_is_leased_whole(host, only_names):
    lease = Lease(Share("train", DEDICATED, ("GPU-0",)), "other", host.clock.monotonic() + 60, None, [], [], only_names)
    with host.host_lock():
        leases.save([lease], host.root)
    host.deploy([plain("legacy", **ON_GPU_0)])
    assert ("legacy" in host.ids()) == only_names


@pytest.mark.parametrize(
    ("options", "then", "kinds"),
    [({"paused": True}, "paused", []), ({"paused": True}, "exited", ["DOWN"]), ({}, "paused", ["DOWN"])],
)
def test_only_a_pause_that_the_entry_asks_for_is_no_finding(host, options, then, kinds):
    entries = [plain("app", restart_policy="always", **options)]
    host.deploy(entries)
    host.docker.set_paused(host.ids()["app"], paused=True)
    host.deploy(entries)

    app = host.named("app")._replace(status=then)
    state = deployed.wanted_state(deployed.load(host.root)["app"], app)
    assert list(services.judge(app, state, services.Crashes())) == kinds
