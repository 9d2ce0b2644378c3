"""The limit of sessions at once, on real Xen."""

import json
import re
import time

from host import Host, tags
from stream import Capture

SESSIONS = 64
MOST_KIB_EACH = 4096
START = "xentrail start -e guest --queue 128K"


def available_kib(host):
    return int(host.run("grep MemAvailable /proc/meminfo").out.split()[1])


def test_64_sessions_all_record_and_one_more_is_refused():
    with Host("session-limit") as host:
        host.run("xentrail home --background; xentrace -D -T 1ms /dev/null")
        before_kib = available_kib(host)
        host.run(f"for n in $(seq {SESSIONS}); do {START} t$n || exit; done", timeout=240)
        each_kib = (before_kib - available_kib(host)) // SESSIONS
        print(f"\nEach of {SESSIONS} sessions takes {each_kib} KiB")
        assert each_kib < MOST_KIB_EACH
        assert len(json.loads(host.run("xentrail sessions --json").out)["sessions"]) == SESSIONS

        for command in START, "xentrail record", "xentrace":
            began = time.monotonic()
            refused = host.run(f"{command} more", check=False)
            assert (refused.status, tags(refused.err)) == (1, {"limit"})
            assert re.search(r"\b64\b", refused.err) and time.monotonic() - began < 10

        host.run("lab-mark 1 last; xentrail stop --all; mkdir /share/out; cp * /share/out")
        assert {path.name: [record.event for record in Capture(path).records]
                for path in (host.share / "out").iterdir()} == {
                    f"t{n}": [0x0800F001] for n in range(1, SESSIONS + 1)}
        host.assert_at_rest()
