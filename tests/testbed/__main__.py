"""Start, reach and remove test hosts."""

from __future__ import annotations

import argparse
import os
import sys

from testbed import engine, image
from testbed.gpu import Gpu
from testbed.host import DRIVERS, SIMULATED_DRIVER, Host
from testbed.inventory import render_inventory
from testbed.machine import TestbedError, say


def build(_arguments: argparse.Namespace) -> None:
    print(image.build())


def up(arguments: argparse.Namespace) -> None:
    gpu = Gpu(virtualization="vgpu" if arguments.vgpu else "none")
    for name in arguments.names:
        Host.start(name, driver=arguments.driver, gpus=[gpu] * arguments.gpus, ssh=arguments.ssh)
        say(f"{name} is up")


def inventory(arguments: argparse.Namespace) -> None:
    print(render_inventory([Host(name) for name in arguments.names] or Host.all()), end="")


def shell(arguments: argparse.Namespace) -> None:
    words = arguments.command or ["bash"]
    if len(arguments.command) == 1:
        words = ["sh", "-c", *words]
    terminal = ["--tty"] if sys.stdin.isatty() and not arguments.command else []
    os.execvp("docker", engine.command("exec", "--interactive", *terminal, Host(arguments.name).container, *words))


def reboot(arguments: argparse.Namespace) -> None:
    for name in arguments.names:
        Host(name).reboot()


def down(arguments: argparse.Namespace) -> None:
    if engine.running() is not None:
        for name in arguments.names:
            Host(name).remove()


def stop(_arguments: argparse.Namespace) -> None:
    if engine.running() is not None:
        for host in Host.all():
            host.remove()
    engine.stop_private()


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m testbed", description=__doc__)
    subparsers = top.add_subparsers(required=True, metavar="COMMAND")
    commands = {}
    for action, summary in (
        (build, "build the host image, unless it is cached"),
        (up, "start fresh hosts"),
        (inventory, "print an Ansible inventory of the named hosts, or of all"),
        (shell, "open a shell on a host, or run a command there"),
        (reboot, "reboot hosts"),
        (down, "remove hosts"),
        (stop, "remove every test host, and stop the engine if the testbed started it"),
    ):
        commands[action.__name__] = subparsers.add_parser(action.__name__, help=summary, description=summary)
        commands[action.__name__].set_defaults(action=action)
    for name in ("up", "reboot", "down"):
        commands[name].add_argument("names", nargs="+", metavar="NAME")
    commands["up"].add_argument("--driver", choices=[*DRIVERS, SIMULATED_DRIVER], default=DRIVERS[-1])
    commands["up"].add_argument("--gpus", type=int, default=2, metavar="N", help="0 makes a host with no driver")
    commands["up"].add_argument("--vgpu", action="store_true", help="make the GPUs vGPUs, which cannot run MPS")
    commands["up"].add_argument("--ssh", action="store_true", help="connect over SSH, as a user with sudo")
    commands["inventory"].add_argument("names", nargs="*", metavar="NAME")
    commands["shell"].add_argument("name", metavar="NAME")
    commands["shell"].add_argument("command", nargs=argparse.REMAINDER)
    return top


def main() -> None:
    arguments = parser().parse_args()
    try:
        arguments.action(arguments)
    except TestbedError as error:
        sys.exit(f"testbed: {error}")


if __name__ == "__main__":
    main()
