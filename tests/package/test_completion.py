"""The packages' completion, by pressing Tab in a real bash."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest
from programs import BUILD
from trees import run

PROMPT = "ready> "
# Escape and * puts in all completions. Ctrl-X and p then prints the line.
SETTINGS = r"""
PS1='ready> '
bind 'set enable-bracketed-paste off'
bind -x '"\C-xp": printf "\n<<%s>>\n" "$READLINE_LINE"; READLINE_LINE='
for file in "$COMPLETIONS"/*; do . "$file"; done
"""


class Shell:
    def __init__(self, folder, packages):
        (folder / ".bashrc").write_text(SETTINGS)
        self._terminal, theirs = pty.openpty()
        self._bash = subprocess.Popen(
            ["bash", "--noprofile", "--rcfile", folder / ".bashrc", "-i"], cwd=folder / "work",
            stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True,
            env={"PATH": f"{packages.path('bin')}:/usr/bin:/bin", "HOME": str(folder),
                 "TERM": "dumb", "INPUTRC": "/dev/null",
                 "XENTRAIL_PLUGIN_PATH": str(folder / "plugins"),
                 "COMPLETIONS": str(packages.path("share/bash-completion/completions"))})
        os.close(theirs)
        self._read_until(PROMPT)

    def _read_until(self, pattern):
        seen = ""
        while not (found := re.search(pattern, seen, re.DOTALL)):
            assert select.select([self._terminal], [], [], 60)[0], seen
            seen += os.read(self._terminal, 65536).decode()
        return found

    def _line_after(self, keys):
        os.write(self._terminal, f"{keys}\x18p".encode())
        return self._read_until(f"<<(.*)>>.*{PROMPT}")[1]

    def completed(self, line):
        return self._line_after(f"{line}\t")

    def choices(self, line):
        return sorted(self._line_after(f"{line}\x1b*").split()[line.count(" "):])

    def close(self):
        self._bash.kill()
        self._bash.wait()
        os.close(self._terminal)


@pytest.fixture(scope="module")
def shell(tmp_path_factory, packages):
    folder = tmp_path_factory.mktemp("completion")
    (folder / "work/outputs").mkdir(parents=True)
    for name in "host.trace", "my file.trace", "other.xml":
        (folder / "work" / name).write_text("")
    shutil.copytree(packages.path(packages.example_plugin), folder / "plugins")
    run("make", "-C", folder / "plugins", f"PREFIX={packages.path('')}")
    (folder / "plugins/wakers.so").chmod(0o644)
    shell = Shell(folder, packages)
    yield shell
    shell.close()


@pytest.mark.parametrize("typed, added", [
    ("xentrail rep", "ort "),
    ("xentrail help sna", "pshot "),
    ("xentrail record --on-c", "rash "),
    ("xentrail report runs", "tate "),
    ("xentrail report --json --top 3 runs", "tate "),
    ("xentrail report --top=3 runs", "tate "),
    ("xentrail report summary,pc", "pu "),
    ("xentrail report wak", "ers "),
    ("xentrail report ho", "st.trace "),
    ("xentrail report summary runs", ""),
    ("xentrail dump runs", ""),
    ("xentrail dump my", "\\ file.trace "),
    ("xentrail dump ou", "tputs/"),
    ("xentrail why web ho", "st.trace "),
    ("xentrail dump --events ot", "her.xml "),
    ("xentrail dump --events=ot", "her.xml "),
    ("xentrail export -o ho", "st.trace "),
    ("xentrail record --ring-dir o", "utputs/"),
    ("xentrail record -T ho", ""),
    ("xentrail record -p web:ho", ""),
    ("xentrail record -p web:kprobe:f ho", "st.trace "),
    ("xentrail sessions ho", ""),
    ("xentrail nothing --j", ""),
    ("xentrail-agent --conf", "ig "),
    ("xentrail-agent -c ot", "her.xml "),
    ("xentrail-agent run --overw", "rite "),
    ("xentrail-agent --overw", ""),
    ("xentrail-gen header ot", "her.xml "),
    ("xentrail-gen --with-xen he", "ader "),
    ("xentrail-gen --with-xen defs ot", "her.xml "),
    ("xentrail-gen defs --ven", "dor "),
])
def test_tab_adds_the_one_thing_that_fits(shell, typed, added):
    assert shell.completed(typed) == typed + added


def test_the_other_programs_have_their_commands(shell):
    assert shell.choices("xentrail-agent ") == ["mark", "run"]
    assert shell.choices("xentrail-gen ") == ["check", "defs", "header", "reference", "tables"]


def test_every_command_and_option_is_offered_and_nothing_else(shell):
    commands = shell.choices("xentrail ")
    assert {"record", "snapshot", "receiver", "why", "explain"} < set(commands)
    for command in commands:
        offered = shell.choices(f"xentrail {command} --")
        helped = run(BUILD / "xentrail", command, "--help")
        assert offered == sorted(re.findall(r"^  (?:-\w, |    )(--[\w-]+)", helped, re.MULTILINE))
        assert "--help" in offered
