"""Roll out, deploy, break and repair on two test hosts. Needs no GPU."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from testbed import WORKLOAD_IMAGE, Host, TestbedError, engine, machine
from testbed.observe import await_status

DRIVERS = {"gpu-a": "535", "gpu-b": "555"}
CONTAINERS = f"""\
mps_workloads_containers:
  - name: whisper
    image: {WORKLOAD_IMAGE}
    mps: {{memory: 6GiB, max_compute_percent: 40, gpu: 0}}
  - name: embed
    image: {WORKLOAD_IMAGE}
    mps: {{memory: 2GiB, gpu: 0}}
"""
BAD_VERSION = '    command: [sh, -c, "echo cannot load the model; sleep 1; exit 1"]\n'
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

ON_TERMINAL = sys.stdout.isatty()
BOLD, DIM, RED, GREEN, CYAN = 1, 2, 31, 32, 36
ANSIBLE_CHATTER = re.compile(r"^(PLAY |TASK |ok: |changed: |skipping: |fatal: |\[ERROR\]| *\^ column )", re.MULTILINE)


def paint(text: str, style: int) -> str:
    return f"\033[{style}m{text}\033[0m" if ON_TERMINAL and not os.environ.get("NO_COLOR") else text


def heading(title: str, explanation: str) -> None:
    if ON_TERMINAL:
        # Time to read what came before.
        time.sleep(2)
    print(f"\n{paint(f'== {title}', BOLD)}\n{textwrap.fill(explanation, 100)}", flush=True)


def prompt(command: str, where: str = "") -> None:
    print(f"\n  {paint(f'{where}$', DIM)} {paint(command, CYAN)}", flush=True)


def show(output: str) -> None:
    coloured = re.sub(r"\b(OK|IMPAIRED)\b", lambda word: paint(word[0], GREEN if word[0] == "OK" else RED), output)
    if output.strip():
        print(textwrap.indent(coloured.strip("\n"), "  "), flush=True)


class Fleet:
    """The demo's hosts, and the directory from which its operator runs Ansible."""

    def __init__(self, directory: Path, *, verbose: bool) -> None:
        self.directory = directory
        self.verbose = verbose
        # The pid keeps them apart from any other test host.
        self.hosts = {name: Host(f"demo-{os.getpid()}-{name}") for name in DRIVERS}

    def start(self) -> None:
        for name, host in self.hosts.items():
            Host.start(host.name, driver=DRIVERS[name])
            show(f"{name} is up: driver {DRIVERS[name]}, two simulated L4s")
        inventory = {"all": {"hosts": {name: host.vars for name, host in self.hosts.items()}}}
        self.write("hosts.yml", json.dumps(inventory))

    def write(self, path: str, text: str) -> None:
        (self.directory / path).parent.mkdir(exist_ok=True)
        (self.directory / path).write_text(text)

    def type(self, name: str, command: str, status: int = 0) -> None:
        prompt(command, name)
        result = self.hosts[name].run(command, check=False)
        expect(status, result.returncode, command, result.stdout + result.stderr)
        show(result.stdout)

    def play(self, playbook: str, status: int = 0) -> None:
        argv = ["ansible-playbook", "-i", "hosts.yml", f"gpushare.mps.{playbook}"]
        prompt(shlex.join(argv))
        with subprocess.Popen(
            argv,
            cwd=self.directory,
            env={**os.environ, "ANSIBLE_NOCOLOR": "1", "ANSIBLE_FORCE_COLOR": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output = process.communicate()[0]
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                raise
        expect(status, process.returncode, playbook, output)
        show(output if self.verbose else without_chatter(output))

    def wait_for(self, name: str, status: str) -> None:
        print(f"\n  Waiting for {name}'s reporter ... ", end="", flush=True)
        started = time.monotonic()
        await_status(self.hosts[name], status)
        print(f"{paint(status, GREEN if status == 'OK' else RED)} after {time.monotonic() - started:.0f} s", flush=True)


def expect(wanted: int, status: int, command: str, output: str) -> None:
    if status != wanted:
        raise TestbedError(f"{command} exited {status}, not {wanted}:\n{output}")


def without_chatter(output: str) -> str:
    """What the collection itself printed. Each of Ansible's own paragraphs has a line with a known start."""
    paragraphs = (paragraph.strip("\n") for paragraph in output.split("\n\n"))
    return "\n\n".join(text for text in paragraphs if text and not ANSIBLE_CHATTER.search(text))


@contextmanager
def temporary_fleet(*, verbose: bool) -> Iterator[Fleet]:
    had_engine = engine.running() is not None
    with tempfile.TemporaryDirectory(prefix="gpushare-mps-demo-") as directory:
        fleet = Fleet(Path(directory), verbose=verbose)
        try:
            yield fleet
        finally:
            # A second Ctrl-C must not leave a host behind.
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            if engine.running() is not None:
                for host in fleet.hosts.values():
                    host.remove()
                if not had_engine and not Host.all():
                    engine.stop_private()
            print(f"\n{paint('== Cleaned up', BOLD)}\nThe test hosts are gone. Their image is kept for the next run.")
            print("docs/testbed.md says how to remove that too.", flush=True)


def tell_story(fleet: Fleet) -> None:
    heading(
        "1/8 Start two test hosts",
        "Each is a container with real systemd, Docker and NVIDIA's MPS daemon. The GPUs and CUDA are simulated.",
    )
    print()
    fleet.start()

    heading(
        "2/8 Roll out, where one host's CUDA ignores the cap",
        "A rollout installs the MPS daemon and its health reporter, and then has a throwaway container ask for more "
        "than its cap on each GPU. Here the simulated CUDA of gpu-b is made to grant that. No variable is set.",
    )
    fleet.hosts["gpu-b"].set_cuda_fault("ignores_cap")
    fleet.play("rollout", status=2)

    heading("3/8 Deploy", "Two containers share one GPU, each under its own ceilings. gpu-b takes neither.")
    fleet.write("group_vars/all.yml", CONTAINERS)
    prompt("cat group_vars/all.yml")
    show(CONTAINERS)
    fleet.play("deploy", status=2)
    fleet.type("gpu-b", "docker ps --all --quiet | wc --lines")
    fleet.play("health", status=2)

    heading("4/8 Repair its CUDA", "One more rollout proves the cap, and then gpu-b takes its containers too.")
    fleet.hosts["gpu-b"].set_cuda_fault(None)
    fleet.play("rollout")
    fleet.play("deploy")
    fleet.type("gpu-b", "docker exec whisper env | grep CUDA_MPS | sort")
    fleet.play("health")

    heading("5/8 Ask for too much", "embed has a cap of 2 GiB.")
    fleet.type("gpu-b", "docker exec embed cuda-hold 4096 2>&1", status=2)

    heading("6/8 Deploy a bad version", "The new embed crashes. The first host goes back, and the second is spared.")
    fleet.write("group_vars/all.yml", CONTAINERS + BAD_VERSION)
    prompt("tail -1 group_vars/all.yml")
    show(BAD_VERSION)
    fleet.play("deploy", status=2)
    fleet.type("gpu-a", "docker ps --all --format '{{.Names}}: {{.State}}'")

    heading(
        "7/8 Break one daemon",
        "A frozen daemon looks fine to systemd, yet serves no new client. The reporter probes it every 5 s, and "
        "takes three failures in a row as a verdict.",
    )
    fleet.type("gpu-b", "kill -STOP $(pidof nvidia-cuda-mps-control)")
    fleet.type("gpu-b", "systemctl is-active nvidia-mps")
    fleet.wait_for("gpu-b", "IMPAIRED")
    fleet.type("gpu-b", "mps-health status", status=2)
    fleet.play("health", status=2)

    heading("8/8 Repair it", "The same rollout restarts the daemon that is broken, and leaves the other alone.")
    fleet.play("rollout")
    fleet.wait_for("gpu-b", "OK")
    fleet.play("health")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make demo", description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="show all of Ansible's output")
    verbose = parser.parse_args().verbose
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)

    print(f"\n{paint('gpushare.mps', BOLD)}: {__doc__}\n")
    print(
        "Where they are missing, this installs docker.io, mmdebstrap, debian-archive-keyring and gpg with apt, as\n"
        "root or through sudo. The first run builds a 750 MB image from Debian's packages, NVIDIA's among them.\n"
        f"If no Docker engine runs, it starts its own, with its data in {machine.cache_directory()}.\n"
        "Ctrl-C cleans up too. `make demo ARGS=--verbose` shows all of Ansible's output."
    )
    try:
        with temporary_fleet(verbose=verbose) as fleet:
            tell_story(fleet)
    except TestbedError as error:
        sys.exit(f"\nThe demo failed: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
