"""`make lab-shell`: the console of a lab dom0, with one guest beside it."""

import contextlib
import os
import select
import socket
import sys
import termios
import tty
from collections.abc import Iterator

from xenlab import LabError, Machine

LEAVE_KEY = b"\x1d"
STDIN = 0
GREETING = """
This is dom0. Try `xl list`, `xentrail record -T 2s t` or `lab-in guest 'uname -a'`.
/share is {share}. Ctrl-] or `poweroff -f` ends the machine.
"""


@contextlib.contextmanager
def raw_terminal() -> Iterator[None]:
    if not os.isatty(STDIN):
        yield
        return
    saved = termios.tcgetattr(STDIN)
    tty.setraw(STDIN)
    try:
        yield
    finally:
        termios.tcsetattr(STDIN, termios.TCSADRAIN, saved)


def relay(console: socket.socket) -> None:
    console.sendall(b"\n")
    while True:
        ready, _, _ = select.select([STDIN, console.fileno()], [], [])
        if console.fileno() in ready:
            shown = console.recv(4096)
            if not shown:
                return
            sys.stdout.buffer.write(shown)
            sys.stdout.buffer.flush()
        if STDIN in ready:
            typed = os.read(STDIN, 4096)
            if not typed or LEAVE_KEY in typed:
                return
            console.sendall(typed)


def main() -> int:
    print("Booting Xen, dom0 and a guest", flush=True)
    try:
        with Machine("shell") as machine, socket.socket(socket.AF_UNIX) as console:
            machine.create_guest("guest", vcpus=2).wait_for_boot()
            print(GREETING.format(share=machine.share), flush=True)
            # A socket's path is short, and the checkout's may be long.
            with contextlib.chdir(machine.logs):
                console.connect("console")
            with raw_terminal():
                relay(console)
    except LabError as error:
        print(f"lab-shell: {error}", file=sys.stderr)
        return 1
    print()
    return 0


if __name__ == "__main__":
    sys.exit(main())
