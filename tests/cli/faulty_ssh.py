"""In place of ssh: it runs the command here, through a shell, with the faults that a test plans.

$HOSTS/NAME is a host's $TMPDIR. Its file `plan` has the guests, and a fault for each connection.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def pass_on(child, fault):
    passed = 0
    while data := os.read(child.stdout.fileno(), 65536):
        for old, new in fault.get("replace", {}).items():
            data = data.replace(old.encode(), new.encode())
        left = fault.get("after", 1 << 60) - passed
        sys.stdout.buffer.write(data[:left])
        sys.stdout.buffer.flush()
        passed += min(len(data), left)
        if len(data) >= left or fault.get("at", "\0never").encode() in data:
            break
    return passed


def main(name, *command):
    home = Path(os.environ["HOSTS"]) / name
    if not home.exists():
        sys.exit(f"ssh: Could not resolve hostname {name}")
    plan = json.loads((home / "plan").read_text())
    fault = plan["faults"].pop(0) if plan["faults"] else {}
    (home / "plan").write_text(json.dumps(plan))
    with open(home / "commands", "a") as log:
        print(*command, file=log)
    child = subprocess.Popen(
        fault.get("shell", "") + " ".join(command), shell=True, stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(home), "XENTRAIL_FAKE_GUESTS": plan["guests"]})
    pass_on(child, fault)
    if fault.get("hangs"):
        child.wait()


if __name__ == "__main__":
    main(*sys.argv[sys.argv.index("--") + 1:])
