"""A host with two NUMA nodes, of one CPU each."""

import pytest
from host import read_json

pytestmark = pytest.mark.boot("numa")


def test_time_outside_the_node_affinity_is_that_on_the_other_nodes_cpu(host):
    web = host.create_guest("web", vcpus=2, cpus=["0", "1"], cpus_soft="1").wait_for_boot()
    web.load("spin 5 10", "spin 5 10")
    host.run("xentrail record -e sched.min -T 2 t")
    both = read_json(host.fetch("t"), "report", "placement,pcpu")["reports"]
    assert [cpu["node"] for cpu in both["placement"]["cpus"]] == [0, 1]
    [row] = [row for row in both["placement"]["domains"] if row["name"] == "web"]
    ran = {each["cpu"]: each["running_cycles"] for each in both["pcpu"]["occupancy"]
           if each["name"] == "web"}
    assert (row["node_affinity"], row["sibling_busy_ns"]) == ("1", 0)
    assert row["outside_cycles"] == ran[0] > 0

    # Xen's node affinity follows the vCPUs, and the memory does not.
    job = host.begin("xentrail record -e sched.min moved")
    host.run("xl vcpu-pin web all 0 0; sleep 2")
    job.stop().checked()
    [row] = [row for row in read_json(host.fetch("moved"), "report", "placement")["domains"]
             if row["name"] == "web"]
    assert (row["node_affinity"], row["outside_ns"]) == ("0", None)
