"""`xentrail grant` where Xen forbids channels between guests."""

import pytest
from host import tags


@pytest.mark.boot("schedulers")
def test_grant_and_the_home_say_why_it_cannot_work(host):
    home, guest = host.guests["crowd"], host.create_guest("kept")
    host.run("xl pause kept")
    refused = host.run("xentrail grant crowd kept", check=False)
    assert (refused.status, tags(refused.err)) == (1, {"xsm-forbids"}) and "SILO" in refused.err
    assert "xentrail" not in host.run(f"xenstore-ls /local/domain/{guest.domid}").out

    # On a host that has run for long, the boot's messages are gone.
    host.run("xl dmesg -c >/dev/null")
    assert tags(host.run("xentrail grant crowd kept").err) == {"xsm-unknown", "no-agent"}
    assert "security module forbids a channel" in home.run("xentrail nodes kept").out
    refused = home.run("xentrail record --home crowd --on kept --threads out", check=False)
    assert (refused.status, tags(refused.err)) == (1, {"xsm-forbids"})
    assert host.run("xentrail grant dom0 kept").err == ""
