"""`make demo`: boot Xen with three guests, say how they fared, and find two planted causes."""

import shutil
import subprocess
import sys

from agents import start_agent
from tiers import HOG_MS, ask, hogged, serve
from xenlab import BUILD, Disk, Guest, LabError, Machine, Network

RECORD = "xentrail record --on all --threads -p web:syscall:clock_nanosleep -T 5s demo"
RECORD_SOCKETS = "xentrail record --on web,db --sockets --threads -e sched.min demo-sockets"
RECORD_DISK = "xentrail record -e sched.min -T 3s demo-disk"
PORT = 7000
DISK_DELAY_MS = 25


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


def keep(machine: Machine, name: str) -> str:
    machine.run(f"cp -r {name} /share/")
    shutil.rmtree(BUILD / name, ignore_errors=True)
    return str(shutil.copytree(machine.share / name, BUILD / name))


def record_work(machine: Machine, loads: dict[Guest, str]) -> str:
    for guest, load in loads.items():
        guest.load(load)
    for command in ("xentrail nodes", RECORD):
        say(f"dom0# {command}")
        result = machine.run(command)
        print(result.out + result.err, end="")
    for guest in loads:
        guest.load()
    return keep(machine, "demo")


def record_delay(machine: Machine, address: str, web: Guest, db: Guest, batch: Guest) -> str:
    say(f"dom0# {RECORD_SOCKETS}")
    job = machine.start(f"{RECORD_SOCKETS} -v")
    job.expect("step 6")
    serve(db, PORT)
    say(f"`web` makes requests of `db`, whose CPU `batch` now takes for {HOG_MS} ms at a time")
    with hogged(machine, db, batch):
        ask(web, address, PORT, "-n 5")
    job.stop().checked()
    return keep(machine, "demo-sockets")


def record_disk(machine: Machine, db: Guest) -> str:
    say(f"`db` now reads from a disk that is delayed by {DISK_DELAY_MS} ms")
    disk = Disk(machine)
    disk.set_delay(DISK_DELAY_MS)
    disk.attach(db)
    db.load("reads")
    say(f"dom0# {RECORD_DISK}")
    machine.run(RECORD_DISK)
    return str(shutil.copy(machine.fetch("demo-disk"), BUILD / "demo-disk.trace"))


def record() -> tuple[str, str, str]:
    say("Booting Xen 4.17 and dom0 on two emulated CPUs")
    with Machine("demo", xen_options="dom0_max_vcpus=1") as machine:
        say("Booting three guests: `batch` and `db` compute, and `web` works in bursts")
        network = Network(machine)
        web, db = network.create_guest("web"), network.create_guest("db")
        batch = machine.create_guest("batch")
        for guest in network.connect(web), network.connect(db), batch.wait_for_boot():
            start_agent(guest)
        return (record_work(machine, {batch: "spin", db: "spin", web: "faults 20 10"}),
                record_delay(machine, network.ipv4("db"), web, db, batch),
                record_disk(machine, db))


def show(*commands: list[str]) -> bool:
    for words in commands:
        say(f"xentrail {' '.join(words)}")
        if subprocess.run([BUILD / "xentrail", *words], check=False).returncode != 0:
            return False
    return True


def main() -> int:
    try:
        work, delay, disk = record()
    except LabError as error:
        print(f"demo: {error}", file=sys.stderr)
        return 1
    if not show(["info", work], ["report", "threads", work], ["report", "summary", work],
                ["flows", "--top", "3", delay], ["explain", delay],
                ["report", "disk", disk], ["why", "db", disk],
                ["report", "--html", "-o", str(BUILD / "demo.html"), work]):
        return 1
    say(f"The summary is in {BUILD / 'demo.html'}. To see the recordings in a browser:")
    print(f"{BUILD / 'xentrail'} view {work}\n{BUILD / 'xentrail'} view {delay}")
    return 0 if show(["why", "web", work], ["why", work]) else 1


if __name__ == "__main__":
    sys.exit(main())
