"""A service in two guests behind HAProxy, its customers, and gdb: where breakpoints are tried."""

import itertools
import json
import shlex
from collections import Counter
from dataclasses import dataclass
from signal import SIGUSR1
from typing import Any

from agents import start_agent
from xenlab import BUILD, Guest, Job, Machine, Network, parts
from xenlab.image import Initramfs
from xenlab.paths import PROJECT

AGENT = "xentrail-agent -c /etc/agent.conf"
PORT = 8080
USERS = "alice", "bob", "carol"
_numbers = itertools.count()


def add_stores(archive: Initramfs) -> None:
    for program in (BUILD / "store").iterdir():
        archive.add(f"/srv/{program.name}", program.read_bytes())
    archive.add_programs({"strace": parts.debugging() / "usr/bin/strace"}, parts.debugging())
    archive.add("/etc/agent.conf", b"break = /srv/*\nmax-halt = 5m\n")


def add_debugging(archive: Initramfs) -> None:
    root = parts.debugging()
    archive.add_programs({"gdb": root / "usr/bin/gdb", "haproxy": root / "usr/sbin/haproxy"}, root)
    archive.add("/etc/haproxy/haproxy.cfg",
                (PROJECT / "dom0/debug/haproxy.cfg").read_bytes())
    archive.add("/etc/haproxy/xentrail.map", b"")


@dataclass
class Harm:
    """What a debugger has done to a process."""
    changed_bytes: int
    traced_threads: int
    stopped: list[int]


UNHARMED = Harm(0, 0, [])


class Store:
    """A server, from tests/programs/store.c. It aborts at anything that a debugger has spoiled."""

    def __init__(self, guest: Guest, command: str = "store", port: int = PORT,
                 launcher: str = ""):
        self.guest, self.port = guest, port
        self.pid = int(guest.run(
            f"rm -f said; mkfifo said; setsid {launcher} /srv/{command} {guest.name} {port} "
            "</dev/null >said 2>>/run/store.log & read _ _ pid <said; echo $pid").out)

    def find_harm(self, until_none: bool = False) -> Harm:
        changed, traced, *stopped = map(int, self.guest.run(
            f"lab-intact {'-w' if until_none else ''} {self.pid}").out.split())
        return Harm(changed, traced, stopped)

    def end(self) -> None:
        self.guest.run(f"kill {self.pid}", check=False)


def parse_answers(said: str) -> dict[str, Counter[str]]:
    """For each user, the answers of each server, and those that "failed". Zeros are left out."""
    return {user: +Counter({key: int(count) for key, count in (word.split("=") for word in words)})
            for user, *words in map(str.split, said.splitlines()) if words and "=" in words[0]}


class Customers:
    """Three users, who order through HAProxy all the time."""

    def __init__(self, machine: Machine):
        self._job = machine.start(f"lab-customers 127.0.0.1 80 {' '.join(USERS)}")
        self._job.expect("shopping")
        self._turn = 0

    def ask(self) -> dict[str, Counter[str]]:
        """What they have got since they were last asked."""
        self._turn += 1
        self._job.signal(SIGUSR1)
        return parse_answers(self._job.expect(rf"(?:.*=.*\n)+told {self._turn}\n")[0])


class Gdb:
    def __init__(self, machine: Machine):
        self._machine = machine
        self._pipe = f"/tmp/gdb-{next(_numbers)}"
        machine.run(f"mkfifo {self._pipe}")
        self.job = machine.start(
            f"exec gdb -q -nx -iex 'set confirm off' -iex 'set width 0' 0<>{self._pipe} 2>&1")
        self._heard = 0

    def tell(self, *commands: str) -> None:
        self._mark = f"=={next(_numbers)}=="
        lines = shlex.join([*commands, rf"echo {self._mark}\n"])
        self._machine.run(rf"printf '%s\n' {lines} >{self._pipe}")

    def listen(self) -> str:
        """What it has printed in answer to the last commands."""
        end = self.job.expect(self._mark)
        start, self._heard = self._heard, end.end()
        return self.job.output[start:end.start()].replace("(gdb) ", "")

    def ask(self, *commands: str) -> str:
        self.tell(*commands)
        return self.listen()


class Shop:
    def __init__(self, machine: Machine):
        self._machine = machine
        self.network = Network(machine)
        guests = [self.network.create_guest(name, add_stores) for name in ("web1", "web2")]
        machine.install(add_debugging)
        for guest in guests:
            start_agent(self.network.connect(guest), AGENT)
        self.web1, self.web2 = guests
        self.stores = [Store(guest) for guest in guests]
        self.start_haproxy()

    def start_haproxy(self) -> None:
        """It takes over from the one that is running, as in a reload."""
        self._machine.run("cd /run; mkdir -p haproxy; haproxy -D -n 100 -p haproxy.pid "
                          "-f /etc/haproxy/haproxy.cfg -sf $(cat haproxy.pid 2>/dev/null)")

    def connect_idly(self, store: Store) -> Job:
        """A client that has connected, and not ordered yet. It orders as bob at SIGUSR1."""
        job = self._machine.start(
            "order() { printf 'GET /700 HTTP/1.0\\r\\nX-User: bob\\r\\n\\r\\n' >&3; }; "
            "mkfifo order-$$; exec 3<>order-$$; trap order USR1; "
            f"nc {self.network.ipv4(store.guest.name)} {store.port} <order-$$ & "
            f"until netstat -tn | grep ':{store.port} .*ESTABLISHED'; do sleep 0.2; done; "
            "wait; wait")
        job.expect("ESTABLISHED")
        return job

    def start_orders(self, *users: str, count: int = 1, store: Store | None = None,
                     ipv6: bool = False) -> Job:
        """Through HAProxy, unless they are for one `store`."""
        address = self.network.ipv6 if ipv6 else self.network.ipv4
        where = f"{address(store.guest.name)} {store.port}" if store else "127.0.0.1 80"
        return self._machine.start(f"lab-customers -n {count} {where} {' '.join(users)}")

    def order(self, *users: str, count: int = 1, store: Store | None = None
              ) -> dict[str, Counter[str]]:
        orders = self.start_orders(*users, count=count, store=store)
        return parse_answers(orders.wait().checked().out)

    def list_breakpoints(self) -> list[dict[str, Any]]:
        return list(json.loads(self._machine.run("xentrail break --list --json").out))
