"""The domains of the soak. Each has a ticker, and an agent while that is up."""

import uuid

from agents import start_agent, stop_agent
from xenlab import Guest, Machine

COUNT_FILE = "/run/count"
# A guest that is made again counts on from here, so that its numbers never go back.
NUMBERS_IN_A_LIFE = 1_000_000
HURRIED_NUMBERS = 1500


class Domain:
    def __init__(self, host: Machine, name: str):
        self.name = name
        self.shell: Guest | Machine = host
        self.exists = self.has_agent = False
        self.lives = 0
        self._host = host
        self._count = 0

    def create(self) -> None:
        if self.name != "dom0":
            # With the same UUID, home takes it for the same guest after a reboot.
            same = str(uuid.uuid5(uuid.NAMESPACE_DNS, self.name))
            self.shell = self._host.create_guest(self.name, uuid=same, cpus="1").wait_for_boot()
        self.shell.run(
            f"setsid lab-ticker {self.lives * NUMBERS_IN_A_LIFE} {COUNT_FILE} "
            f"{'xen' * (self.name == 'dom0')} </dev/null >/run/ticker.log 2>&1 & "
            f"until [ -s {COUNT_FILE} ]; do usleep 100000; done")
        self.lives += 1
        self.exists = True

    def destroy(self) -> None:
        assert isinstance(self.shell, Guest)
        self.shell.destroy()
        self.exists = self.has_agent = False

    def revive(self) -> None:
        if not self.exists:
            self.create()
        if not self.has_agent:
            start_agent(self.shell)
            self.has_agent = True

    def end_agent(self, signal: str) -> None:
        stop_agent(self.shell, signal)
        self.has_agent = False

    def hurry(self) -> None:
        """More numbers at once than small rings and limits hold. It waits until they are saved."""
        self.shell.run(
            f"read first <{COUNT_FILE}; kill -USR1 $(pidof lab-ticker); "
            f"until read now <{COUNT_FILE} && [ $now -ge $((first + {HURRIED_NUMBERS})) ]; "
            "do usleep 500000; done; sleep 2")

    def count(self) -> int:
        """The number that is in progress; or for a guest that is gone, the last that was read."""
        if self.exists:
            self._count = int(self.shell.run(f"cat {COUNT_FILE}").out)
        return self._count
