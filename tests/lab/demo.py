"""`make demo`: boot Xen with three busy guests, record it and them, and say how they fared."""

import shutil
import subprocess
import sys

from agents import start_agent
from xenlab import BUILD, LabError, Machine

RECORD = "xentrail record --on all --threads -p web:syscall:clock_nanosleep -T 5s demo"


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


def record() -> str:
    say("Booting Xen 4.17 and dom0 on two emulated CPUs")
    with Machine("demo") as machine:
        say("Booting three guests: `batch` and `build` compute, and `web` works in bursts")
        loads = {"batch": "spin", "build": "spin", "web": "faults 20 10"}
        guests = [machine.create_guest(name) for name in loads]
        for guest in guests:
            start_agent(guest.wait_for_boot())
        for guest in guests:
            guest.load(loads[guest.name])

        for command in ("xentrail nodes", RECORD):
            say(f"dom0# {command}")
            result = machine.run(command)
            print(result.out + result.err, end="")
        machine.run("cp -r demo /share/")
        shutil.rmtree(BUILD / "demo", ignore_errors=True)
        return str(shutil.copytree(machine.share / "demo", BUILD / "demo"))


def main() -> int:
    try:
        capture = record()
    except LabError as error:
        print(f"demo: {error}", file=sys.stderr)
        return 1
    for words in (["info"], ["report", "threads"], ["report", "summary"], ["why", "web"]):
        say(f"xentrail {' '.join(words)} {capture}")
        if subprocess.run([BUILD / "xentrail", *words, capture], check=False).returncode != 0:
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
