"""Commands in dom0: the host's side of tools/jobs.c."""

import re
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from signal import SIGINT, SIGKILL

from .errors import LabError

DEFAULT_TIMEOUT = 90.0


@dataclass
class Result:
    command: str
    status: int
    out: str
    err: str

    def checked(self) -> "Result":
        if self.status != 0:
            raise LabError(f"`{self.command}` gave status {self.status}:\n{self.out}{self.err}")
        return self


class Jobs:
    def __init__(self, port: socket.socket, folder: Path):
        self.folder = folder
        self.started: list[Job] = []
        self.pids: dict[int, int] = {}
        self.statuses: dict[int, int] = {}
        self.ready = False
        self._port = port
        self._pending = b""

    def send(self, request: str) -> None:
        self._port.sendall(request.encode() + b"\0")

    def wait_until(self, condition: Callable[[], object], what: str, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self._receive(0.001)
        while not condition():
            if time.monotonic() > deadline:
                raise LabError(f"waited {timeout:g} s for {what}")
            self._receive(0.05)

    def _receive(self, timeout: float) -> None:
        self._port.settimeout(timeout)
        try:
            data = self._port.recv(4096)
        except TimeoutError:
            return
        except ConnectionError:
            data = b""
        finally:
            self._port.settimeout(DEFAULT_TIMEOUT)
        if not data:
            raise LabError("the emulator has stopped; see console.log")
        *lines, self._pending = (self._pending + data).split(b"\n")
        for line in lines:
            match line.decode().split():
                case ["ready"]:
                    self.ready = True
                case ["started", number, pid]:
                    self.pids[int(number)] = int(pid)
                    self.statuses.pop(int(pid), None)
                case ["ended", pid, status]:
                    self.statuses[int(pid)] = int(status)

    def start(self, command: str) -> "Job":
        number = len(self.started) + 1
        (self.folder / f"{number}.sh").write_text(command + "\n")
        self.send(f"run {number} {command}")
        self.wait_until(lambda: number in self.pids, f"`{command}` to start", DEFAULT_TIMEOUT)
        self.started.append(Job(self, number, command))
        return self.started[-1]


class Job:
    """A running command. The shell gives way to the last program of it, so signals reach that."""

    def __init__(self, jobs: Jobs, number: int, command: str):
        self.command = command
        self.pid = jobs.pids[number]
        self._jobs = jobs
        self._number = number

    def _text(self, suffix: str) -> str:
        path = self._jobs.folder / f"{self._number}.{suffix}"
        return path.read_bytes().decode(errors="replace") if path.exists() else ""

    @property
    def output(self) -> str:
        """Its stdout and stderr so far."""
        return self._text("out") + self._text("err")

    @property
    def running(self) -> bool:
        self._jobs.wait_until(lambda: True, "news of jobs", 0)
        return self.pid not in self._jobs.statuses

    def expect(self, pattern: str, timeout: float = DEFAULT_TIMEOUT) -> re.Match[str]:
        """Wait until its output matches a regular expression."""
        self._jobs.wait_until(lambda: re.search(pattern, self.output) or not self.running,
                              f"`{self.command}` to print /{pattern}/", timeout)
        match = re.search(pattern, self.output)
        if not match:
            raise LabError(f"`{self.command}` ended without /{pattern}/:\n{self.output}")
        return match

    def signal(self, number: int) -> None:
        self._jobs.send(f"kill {self.pid} {int(number)}")

    def wait(self, timeout: float = DEFAULT_TIMEOUT) -> Result:
        self._jobs.wait_until(lambda: not self.running, f"`{self.command}` to end", timeout)
        status = self._jobs.statuses[self.pid]
        return Result(self.command, status, self._text("out"), self._text("err"))

    def stop(self, number: int = SIGINT) -> Result:
        self.signal(number)
        return self.wait()

    def kill_group(self) -> None:
        self._jobs.send(f"kill {-self.pid} {int(SIGKILL)}")
        self.wait()
