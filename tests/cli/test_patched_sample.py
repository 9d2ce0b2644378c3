"""The descriptions of the events that xen-patches adds, against what a patched Xen wrote."""

import pytest
from hooks import LAYOUTS, fields
from programs import SAMPLES, xentrail
from stream import Capture

SAMPLE = SAMPLES / "events-4.17-patched.trace.zst"

# The values in the sample that the descriptions give names.
NAMED = {
    "runstate": ["running", "runnable", "blocked", "offline"],
    "reason": ["poweroff", "reboot", "suspend", "crash"],
    "type": ["pio", "mmio"],
    "kind": {3: "interdomain", 4: "pirq", 5: "virq", 6: "ipi"},
    "op": {13: "multicall", 17: "xen_version", 32: "event_channel_op", 35: "sysctl", 63: 63},
    "number": {0: "timer", 1: "rcu", 3: "schedule", 5: "tasklet", 6: "trace", 8: "time_calibrate"},
    "flags": {1: ["source_is_ref"], 2: ["destination_is_ref"],
              3: ["source_is_ref", "destination_is_ref"]},
}


@pytest.fixture(scope="module")
def decoded():
    run = xentrail("dump", "--json", SAMPLE)
    return {(event["cpu"], int(event["tsc"])): event["fields"] for event in run.json_lines}


def as_number(value):
    """Wide and hexadecimal numbers are strings in JSON."""
    return int(value, 0) if isinstance(value, str) and value[0] in "-0123456789" else value


@pytest.mark.parametrize("event", LAYOUTS, ids=hex)
def test_every_field_is_decoded(decoded, event):
    records = [record for record in Capture(SAMPLE).records if record.event == event]
    assert records
    for record in records:
        expected = [NAMED[name][value] if name in NAMED else value
                    for name, value in fields(record)._asdict().items() if name != "padding"]
        assert list(map(as_number, decoded[record.cpu, record.tsc].values())) == expected
