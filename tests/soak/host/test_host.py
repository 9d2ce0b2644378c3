"""A host under random work and faults, for MINUTES, from SEED. See docs/soak.md."""

import itertools
import os
import random
import time

import pytest
from census import take_census
from churn import Churn
from host import Host

STEPS_IN_A_ROUND = 30
# The daemon and the owner live through the other rounds, so that what they leak adds up.
DAEMON_DIES_EVERY = 3
# An agent may still be removing its probes when its session has ended.
SETTLING_S = 20
# One vCPU each, for the trap about patched code in docs/lab.md. dom0's marks stay on one CPU.
XEN_OPTIONS = "dom0_max_vcpus=1 dom0_vcpus_pin"


@pytest.fixture
def say(capfd):
    """The readers' notes on each trace show only after a failure, but these lines at once."""
    began = time.monotonic()

    def say(text):
        with capfd.disabled():
            print(f"{time.monotonic() - began:7.1f} s  {text}", flush=True)
    return say


def check_rest(host, churn, first):
    deadline = time.monotonic() + SETTLING_S
    while True:
        census = take_census(host, list(churn.domains.values()))
        changes = census.changes_since(first)
        if not changes or time.monotonic() > deadline:
            break
    assert not changes, "\n".join(changes)
    host.assert_at_rest()
    churn.say(f"at rest; {census.describe_growth(first)}; numbers so far: {dict(churn.tally)}")


def test_nothing_leaks_and_every_number_is_present_or_counted(say):
    seed = int(os.environ.get("SEED") or random.randrange(10**6))
    minutes = float(os.environ["MINUTES"])
    say(f"to replay: make soak ONLY=host SEED={seed} MINUTES={minutes:g}")
    with Host("soak", xen_options=XEN_OPTIONS) as host:
        churn = Churn(host, seed, say)
        churn.come_to_rest()
        time.sleep(SETTLING_S / 4)
        first = take_census(host, list(churn.domains.values()))
        say(f"the first census has {first.things.total()} things")
        deadline = time.monotonic() + 60 * minutes
        for number in itertools.count():
            for _ in range(STEPS_IN_A_ROUND):
                if time.monotonic() < deadline:
                    churn.step(spares_daemon=number % DAEMON_DIES_EVERY != 0)
            churn.come_to_rest()
            check_rest(host, churn, first)
            if time.monotonic() >= deadline:
                break
    say(f"seed {seed} made {churn.deeds.total()} steps: {dict(churn.deeds)}")
    assert churn.tally["present"] > 0
