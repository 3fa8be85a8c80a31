"""What a container would get from its entry, against its share. The same on real containers is an integration test."""

import pytest

from _mps import paths
from _mps.adapters import file_systems
from _mps.adapters.docker_options import read_access
from _mps.adapters.docker_types import Image, Mount
from _mps.adapters.nvml import Gpu, Inventory
from _mps.deploy import conflicts, limits
from _mps.deploy.entry import Limits, parse_all
from _mps.ledger.holders import Container
from _mps.ledger.share import NVIDIA_MPS, Share
from model.host import Host, mps

INVENTORY = Inventory("555.42", [Gpu(n, f"GPU-{n}", "L4", n, 1000, False, False, 0, []) for n in range(2)], 0, None, 2)
CONSTRAINTS = conflicts.Constraints("/srv/pipes", 64, False, INVENTORY)
PERCENTAGE = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
OWN_PERCENTAGE = "CUDA_MPS_ENABLE_PER_CTX_DEVICE_MULTIPROCESSOR_PARTITIONING"


def problems(options, env_file="", image=None, inherited=(), constraints=CONSTRAINTS):
    share = {} if {"mps", "gpus"} & set(options) else {"mps": {"memory": 1}}
    [entry] = parse_all([{"name": "app", **share, **options}], "containers")
    return conflicts.of_entry(entry, env_file, image, inherited, constraints)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": {"CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": ""}}, "would undo"),
        ({"env": {"NVIDIA_GPU_MEMORY_LIMIT": "9000"}}, "would undo"),
        ({"env": {"NVIDIA_VISIBLE_DEVICES": "0"}}, "would undo"),
        ({"env": {"CUDA_VISIBLE_DEVICES": "1"}}, "would hide the GPUs"),
        ({"env": {"CUDA_VISIBLE_DEVICES": ""}}, "would hide the GPUs"),
        ({"gpus": 2, "env": {"CUDA_VISIBLE_DEVICES": "2,3"}}, "would hide the GPUs"),
        ({"labels": {"gpushare.mps.memory-mib": "1"}}, "belongs to the ledger"),
        ({"privileged": "yes"}, "privileged"),
        ({"devices": ["nvidia.com/gpu=all"]}, "outside its share"),
        ({"devices": ["/dev//nvidia1:/dev/gpu"]}, "outside its share"),
        ({"device_cgroup_rules": ["c 195:* rwm"]}, "outside its share"),
        ({"device_requests": [{"driver": "cdi", "device_ids": ["nvidia.com/gpu=1"]}]}, "outside its share"),
        ({"device_requests": [{"count": -1, "capabilities": [["compute"]]}]}, "outside its share"),
        ({"volumes": ["/dev/nvidia0:/dev/nvidia0"]}, "outside its share"),
        ({"volumes": ["/dev:/host/dev:ro"]}, "outside its share"),
        ({"volumes": ["/dev/null:/var/run/nvidia-container-devices/all"]}, "outside its share"),
        ({"tmpfs": ["/var/run/nvidia-mps:size=1m"]}, "would hide the MPS daemon"),
        ({"volumes": ["/run:/host:ro"]}, "stop the MPS daemon"),
        ({"mounts": [{"source": "v", "target": "/v", "volume_options": {"device": "/run"}}]}, "stop the MPS daemon"),
        ({"pid_mode": "host"}, "stop the MPS daemon"),
        ({"gpus": 1, "mounts": [{"source": "/srv/pipes", "target": "/tmp/nvidia-mps"}]}, "stop the MPS daemon"),
        ({"runtime": "runsc"}, "keep it from the MPS daemon"),
        ({"ipc_mode": "host"}, "mps_host_shm_size"),
        ({"shm_size": "65M"}, "raise mps_host_shm_size"),
    ],
)
def test_what_would_undo_a_limit_is_a_problem(options, message):
    [problem] = problems(options)
    assert message in problem


@pytest.mark.parametrize(
    "options",
    [
        {"runtime": "nvidia"},
        {"shm_size": 64 << 20, "tmpfs": ["/run"], "volumes": ["/srv/pipes2:/data", "cache:/cache", "/scratch"]},
        {"env": {"CUDA_VISIBLE_DEVICES": "0"}, "devices": ["/dev/dri", "/dev/nvidia-modeset"]},
        {"volumes": ["/dev/bus/usb:/dev/bus/usb"], "device_cgroup_rules": ["c 189:* rwm"]},
        {"gpus": 1, "ipc_mode": "host", "pid_mode": "host"},
        {"gpus": "all", "env": {"CUDA_VISIBLE_DEVICES": "1,0"}},
    ],
)
def test_what_contradicts_no_share_is_none(options):
    assert problems(options) == []


@pytest.mark.parametrize(
    ("baked", "options", "refused"),
    [
        ({"NVIDIA_VISIBLE_DEVICES": "all", "CUDA_MPS_PIPE_DIRECTORY": "/tmp"}, {}, False),
        ({PERCENTAGE: "10"}, {}, True),
        ({PERCENTAGE: "10"}, {"mps": {"memory": 1, "max_compute_percent": 50}}, False),
        ({PERCENTAGE: "10"}, {"gpus": 1}, False),
        ({OWN_PERCENTAGE: "1"}, {}, True),
        ({OWN_PERCENTAGE: "1"}, {"env": {OWN_PERCENTAGE: "0"}}, False),
        ({"CUDA_VISIBLE_DEVICES": "3"}, {}, True),
    ],
)
def test_a_variable_of_the_image_counts_unless_it_is_overridden(baked, options, refused):
    assert bool(problems(options, image=Image("id", env=baked))) == refused


def test_the_volumes_of_the_image_and_of_other_containers_count_unless_a_mount_takes_their_place():
    assert problems({}, image=Image("id", volumes=("/dev/shm", "/run/nvidia-mps/", "/data"))) == []
    assert "would hide" in problems({}, image=Image("id", volumes=("/run/nvidia-mps/log",)))[0]
    assert "outside its share" in problems({}, inherited=[Mount("/dev", "/host")])[0]
    assert problems({"tmpfs": ["/host"]}, inherited=[Mount("/dev", "/host")]) == []


def test_options_that_cannot_be_read_are_refused(tmp_path):
    result = Host(tmp_path).deploy([mps("one", 1, volumes="/a:/b", mounts=["/a:/b"]), mps("two", 1, privileged="so")])
    assert result["msg"] == (
        "one: volumes must be a list. one: each entry of mounts must be a mapping. "
        "two: privileged must be true or false, not 'so'."
    )


def test_a_link_is_judged_by_where_it_leads(tmp_path):
    (tmp_path / "innocent").symlink_to("/srv/pipes")
    assert "stop the MPS daemon" in problems({"volumes": [f"{tmp_path}/innocent:/data"]})[0]


def test_every_problem_is_listed_and_none_shows_a_value():
    env_file = f"# {OWN_PERCENTAGE}=1\n  {PERCENTAGE}=hush\n"
    found = problems({"privileged": True, "env": {"CUDA_VISIBLE_DEVICES": "hush"}, "runtime": "nvidia"}, env_file)
    assert [problem.partition(" would")[0] for problem in found] == [
        "privileged",
        "the variable CUDA_VISIBLE_DEVICES",
        f"the variable {PERCENTAGE}",
    ]
    assert "hush" not in str(found)


@pytest.mark.parametrize(
    ("options", "confined"),
    [
        ({}, True),
        ({"security_opts": ["no-new-privileges", "label=type:container_t"]}, True),
        ({"security_opts": ["label=type:svirt_lxc_net_t"]}, True),
        ({"security_opts": ["label=disable"]}, False),
        ({"security_opts": ["label:type:mps_t"]}, False),
        ({"gpus": 1}, False),
    ],
)
def test_selinux_would_keep_a_confined_container_from_the_daemon(options, confined):
    found = problems(options, constraints=CONSTRAINTS._replace(selinux=True))
    assert ["add label=disable to security_opts" in problem for problem in found] == [True] * confined


@pytest.mark.parametrize(
    ("recorded", "change", "said"),
    [
        (True, {}, None),
        (True, {"env": {PERCENTAGE: "90"}}, f"the variable {PERCENTAGE} would undo"),
        (True, {"env": {"CUDA_MPS_CLIENT_PRIORITY": "1"}}, "the variable CUDA_MPS_CLIENT_PRIORITY would undo"),
        (True, {"env": {PERCENTAGE: None}}, f"it lacks the variable {PERCENTAGE}"),
        (True, {"mounts": []}, "it lacks the read-only mount"),
        (True, {"device_requests": []}, "device_requests lacks a GPU"),
        (True, {"devices": ["/dev/nvidia0"]}, "/dev/nvidia0 in devices would give it GPUs outside"),
        pytest.param(False, {}, None, id="as release 0.1.0 made it"),
    ],
)
def test_a_container_must_have_all_that_its_share_sets(recorded, change, said):
    share, asked = Share("app", NVIDIA_MPS, ("GPU-1",), 100, 1), Limits(100, max_compute_percent=40)
    options = limits.render(share, asked, ["/dev/nvidia1", "/dev/nvidiactl"], shared_shm=True)
    options = limits.merge(options, limits.additions(share, asked, hard=False) if recorded else {})
    env = {name: value for name, value in {**options["env"], **change.get("env", {})}.items() if value}
    access = read_access({**options, **change}, env, None)

    found = conflicts.of_container(
        Container("id", "app", "running", options["labels"], access=access), share, CONSTRAINTS
    )

    assert found[0].startswith(said) if said else not found


@pytest.mark.parametrize(
    ("mount", "refused"),
    [
        (Mount(paths.SHM, "/dev/shm", read_only=True), False),
        (Mount(paths.CLIENTS, "/run/nvidia-mps", read_only=True), False),
        (Mount(paths.CLIENTS, "/run/nvidia-mps"), True),
    ],
)
def test_the_volumes_of_an_mps_container_may_be_shared_read_only(mount, refused):
    assert bool(problems({"gpus": 1}, inherited=[mount])) == refused


@pytest.mark.parametrize(
    ("pin", "refused"), [({"gpu": 1}, False), ({"gpu": "GPU-1"}, False), ({"gpu": 0}, True), ({}, True)]
)
def test_cuda_may_be_given_the_uuid_of_the_pinned_gpu(pin, refused):
    assert bool(problems({"mps": {"memory": 1, **pin}, "env": {"CUDA_VISIBLE_DEVICES": "GPU-1"}})) == refused


@pytest.mark.parametrize("hard", [False, True])
def test_a_hard_cap_overrides_the_one_of_the_image(hard):
    image = Image("id", env={"NVIDIA_GPU_MEMORY_LIMIT": "9000"})
    assert bool(problems({}, image=image, constraints=CONSTRAINTS._replace(hard_caps=hard))) != hard


@pytest.mark.parametrize(("kind", "end"), [("ext4", "/srv/pipes/x"), ("nfs4", "{}/far away/link/x")])
def test_nothing_is_read_on_a_network_file_system(tmp_path, kind, end):
    (tmp_path / "far away").mkdir()
    (tmp_path / "far away/link").symlink_to("/srv/pipes")
    (tmp_path / "near").symlink_to(f"../{tmp_path.name}/far away")
    (tmp_path / "mounts").write_text(f"server:/ {tmp_path}/far\\040away {kind} rw,hard 0 0\n")
    constraints = CONSTRAINTS._replace(remote_mounts=file_systems.remote_mounts(str(tmp_path / "mounts")))
    assert constraints.real(f"{tmp_path}/near/link/x") == end.format(tmp_path)


def test_a_loop_of_links_ends(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert CONSTRAINTS.real(f"{tmp_path}/loop") == f"{tmp_path}/loop"
