"""What xentrail-flight.service keeps of its earlier runs. tests/package runs it under systemd."""

import os
import re
import subprocess

import pytest
from programs import PROJECT


def restart(folder, contents, **environment):
    (folder / "flight").write_text(contents)
    return subprocess.run([PROJECT / "dom0/package/keep-flight"], cwd=folder, text=True,
                          env=os.environ | environment, capture_output=True, check=False)


def test_the_first_and_the_newest_stay_and_each_removal_is_named(tmp_path):
    (tmp_path / "flight.previous.saved").write_text("mine")
    said = "".join(restart(tmp_path, f"run {number}").stderr for number in range(1, 14))
    assert restart(tmp_path, "").returncode == 0
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "flight": "", "flight.previous": "run 13", "flight.previous.saved": "mine",
        **{f"flight.previous.{number}": f"run {number}" for number in (1, *range(5, 13))}}
    assert re.findall(r"removed \S+\.(\d+),", said) == ["2", "3", "4"]


@pytest.mark.parametrize("keep", ["2", "ten", "-1", "08"])
def test_a_wrong_count_changes_nothing(tmp_path, keep):
    done = restart(tmp_path, "run", KEEP_EARLIER=keep)
    assert done.returncode == 1 and "[bad-number]" in done.stderr
    assert os.listdir(tmp_path) == ["flight"]
