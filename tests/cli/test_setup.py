"""tests/setup, with stand-ins for apt-get, id and sudo on its PATH."""

import os
import subprocess

import pytest
from programs import PROJECT


@pytest.fixture
def setup(tmp_path):
    def program(name, text):
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)

    def run(system, uid=0):
        program("apt-get", f'echo "$*" >>log; case "$*" in *install*) cp id {tmp_path}/tidy; esac')
        program("sudo", 'printf "sudo " >>log; exec "$@"')
        program("id", f"echo {uid}")
        for tool in ("format", "shellcheck", "python"):
            program(tool, "")
        (tmp_path / "os-release").write_text(f"ID={system}\n")
        (tmp_path / "log").write_text("")
        done = subprocess.run(
            [PROJECT / "tests/setup", "lint"], cwd=tmp_path, capture_output=True, text=True,
            env={"PATH": f"{tmp_path}:{os.environ['PATH']}", "OS_RELEASE": "os-release",
                 "PYTHON": "python", "CLANG_FORMAT": "format", "CLANG_TIDY": "tidy"}, check=False)
        return done, (tmp_path / "log").read_text().splitlines()

    return run


@pytest.mark.parametrize("uid", [0, 1000])
def test_on_debian_it_installs_just_what_is_missing_and_says_so(setup, uid):
    done, calls = setup("debian", uid)
    assert (done.returncode, done.stderr) == (0, "setup: installing clang-tidy-14\n")
    assert calls[-1].endswith("install -y --no-install-recommends clang-tidy-14")
    assert calls[-1].startswith("sudo ") == (uid != 0)
    assert setup("debian", uid)[1] == []


def test_elsewhere_it_names_what_is_missing(setup):
    done, calls = setup("fedora")
    assert (done.returncode, calls) == (1, [])
    assert done.stderr.endswith(": clang-tidy-14\n")
