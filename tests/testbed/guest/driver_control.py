"""What the control binary says about servers and clients, the simulated ones and those of `script_servers`.

The real daemon has answered every command first, so a dead or wedged daemon, or a command that the driver does not
know, behaves as it really does. Only the answers about servers and clients are replaced.
"""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

from .driver_cuda import Driver
from .driver_gpus import STATE, setting

# The real daemon's answer to the word that control.c sends after each command.
_END_OF_ANSWER = 'Unknown command "testbed_next"\n'
_PS_ROW = "{:<10}{:<10}{:<15}{:<26}{:<15}{:<15}\n"

# The fields of testbed.Server.
Server = dict[str, Any]


class Session:
    """One run of the control binary. It waits `seconds` before it prints."""

    def __init__(self, driver: Driver, directory: Path) -> None:
        self._driver, self._directory = driver, directory
        self.seconds = 0.0

    def rewrite(self, commands: str, output: str) -> str:
        *answers, rest = output.split(_END_OF_ANSWER)
        pairs = zip(commands.splitlines(), answers, strict=False)
        return "".join(self._answer(command.split(), real) for command, real in pairs) + rest

    def _answer(self, words: list[str], real: str) -> str:
        if real.startswith("Unknown command"):
            return real
        servers = {server["pid"]: server for server in [*_scripted(), *self._simulated()]}
        answer = real
        match [int(word) if word.isdecimal() else word for word in words]:
            case ["get_server_list"] if servers:
                answer = "".join(f"{pid}\n" for pid in servers)
            case ["get_server_status", int(pid)] if pid in servers:
                answer = f"{servers[pid]['status']}\n"
            case ["get_client_list", int(pid)] if pid in servers:
                answer = "".join(dict.fromkeys(f"{client['pid']}\n" for client in servers[pid]["clients"]))
            case ["ps"] if servers:
                answer = _ps(list(servers.values()))
            case ["ps", "-p", int(pid)] if pid in servers:
                answer = _ps([servers[pid]])
            case ["terminate_client", int(pid), int(client)] if pid in servers:
                answer = self._terminate(servers[pid], client)
        return answer

    def _simulated(self) -> list[Server]:
        return [
            {
                "pid": server.pid,
                "status": "ACTIVE",
                "clients": [
                    {"pid": client.pid, "gpu": gpu.uuid, "command": _command(client.pid), "process": client}
                    for client in self._driver.clients(server)
                    for gpu in client.held
                ],
            }
            for server in self._driver.servers
            if server.daemon.listens_in(self._directory)
        ]

    def _terminate(self, server: Server, pid: int) -> str:
        call = {"time": time.time(), "server": server["pid"], "client": pid, "alive": Path(f"/proc/{pid}").exists()}
        with (STATE / "terminations").open("a") as file:
            file.write(json.dumps(call) + "\n")
        client = next((client for client in server["clients"] if client["pid"] == pid), None)
        if client is None:
            return f"Invalid process {pid}!\n1\n"
        if "process" in client:
            self._driver.terminate(client["process"])
            return "0\n"
        self.seconds += client["terminate_seconds"]
        return f"{client['terminate_result']}\n"


def _scripted() -> list[Server]:
    """Without the clients that have been terminated."""
    servers: list[Server] = json.loads(setting(STATE / "servers.json") or "[]")
    asked = {(call["server"], call["client"]) for call in map(json.loads, setting(STATE / "terminations").splitlines())}
    for server in servers:
        pid = server["pid"]
        server["clients"] = [c for c in server["clients"] if c["terminate_result"] or (pid, c["pid"]) not in asked]
    return servers


def _command(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").partition("\0")[0]
    except OSError:
        return ""


def _pid_namespace(pid: int) -> int:
    try:
        return Path(f"/proc/{pid}/ns/pid").stat().st_ino
    except OSError:
        return Path("/proc/self/ns/pid").stat().st_ino


def _ps(servers: list[Server]) -> str:
    return _PS_ROW.format("PID", "ID", "SERVER", "DEVICE", "NAMESPACE", "COMMAND") + "".join(
        _PS_ROW.format(c["pid"], number, server["pid"], c["gpu"][:22], _pid_namespace(c["pid"]), c["command"])
        for server in servers
        for number, c in enumerate(server["clients"])
    )
