"""The lint of includes refuses what the architecture forbids, and only that."""

import subprocess
import sys

import pytest
from programs import PROJECT

SOUND = {"formats/base/a.c": "<stdio.h>", "dom0/cli/a.c": '"dom0/session/agents/a.h"',
         "dom0/xen/a.c": "<xenctrl.h>", "dom0/trace/a.h": '"formats/ctf/a.h"',
         "dom0/analysis/reports/a.c": '"dom0/analysis/include/xentrail/plugin.h"',
         "guest-agent/sources/sockets/a.c": '"guest-agent/agent/a.h"'}


def lint(root, files):
    for path, header in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"/* A file. */\n#include {header}\n")
    done = subprocess.run([sys.executable, PROJECT / "tests/layers.py", root], capture_output=True,
                          text=True, check=False)
    return done.returncode, done.stderr.splitlines()


def test_a_sound_tree_passes(tmp_path):
    assert lint(tmp_path, SOUND) == (0, [])


@pytest.mark.parametrize("path, header", [
    ("dom0/trace/b.c", '"dom0/collect/ring.h"'),
    ("dom0/session/agents/b.h", '"dom0/trace/trace.h"'),
    ("dom0/state/b.c", '"dom0/trace/trace.h"'),
    ("dom0/view/b.c", '"dom0/cli/console.h"'),
    ("dom0/cli/b.c", '"guest-agent/lib/ring.h"'),
    ("guest-agent/agent/b.c", '"dom0/xen/xen.h"'),
    ("guest-agent/sources/programs/b.c", '"guest-agent/sources/tracefs/threads.h"'),
    ("guest-agent/lib/b.c", '"formats/wire/message.h"'),
    ("formats/wire/b.c", '"dom0/ringd/control.h"'),
    ("formats/base/b.c", '"formats/types/types.h"'),
    ("dom0/analysis/reports/b.c", '"dom0/analysis/analysis_run.h"'),
    ("dom0/trace/b.c", '"../collect/ring.h"'),
    ("dom0/trace/b.c", '"dom0/trace/../collect/ring.h"'),
    ("dom0/trace/b.c", "<dom0/collect/ring.h>"),
    ("dom0/trace/b.c", '"tests/unit/support/rig.h"'),
    ("dom0/session/b.c", "<xenctrl.h>"),
    ("formats/wire/b.c", "<libxenvchan.h>"),
    ("dom0/trace/b.c", "<babeltrace2/babeltrace.h>"),
    ("guest-agent/agent/b.c", "<tracefs.h>"),
])
def test_a_forbidden_include_is_named_with_its_place(tmp_path, path, header):
    status, (fault,) = lint(tmp_path, SOUND | {path: header})
    assert status == 1 and fault.startswith(f"{path}:2: ") and header[1:-1] in fault


def test_a_new_folder_needs_a_rule(tmp_path):
    status, (fault,) = lint(tmp_path, SOUND | {"dom0/new/a.c": "<stdio.h>"})
    assert status == 1 and "has no rule" in fault


def test_a_tag_with_two_meanings_is_refused(tmp_path):
    lint(tmp_path, SOUND)
    (tmp_path / "formats/base/b.h").write_text("struct xt_link;\nstruct xt_link {\n};\n")
    assert lint(tmp_path, {}) == (0, [])
    (tmp_path / "dom0/cli/b.c").write_text("enum xt_link {\n};\n")
    status, (fault,) = lint(tmp_path, {})
    assert status == 1 and fault.startswith("dom0/cli/b.c:1: xt_link ") and "b.h:2" in fault


def test_a_tree_without_source_does_not_pass(tmp_path):
    assert lint(tmp_path, {})[0] == 1
