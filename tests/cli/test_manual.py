"""The manual keeps up with the programs. tests/lab/test_recipes.py runs what needs Xen."""

import re
import shlex
from urllib.request import ProxyHandler, build_opener

import pytest
from browser import viewing
from cores import Ring, memory, write_core
from manual import (DOCS, MAN_PAGES, find_man_examples, find_shell_blocks, read_man_page,
                    read_recipes)
from programs import PROJECT, SAMPLES, Run, need_xen, xentrail
from stream import record

COMMANDS = re.findall(r'^\t\{ "(\w+)", ', (PROJECT / "dom0/cli/xentrail.c").read_text(), re.M)
PROGRAMS = ["xentrail", "xentrace", "xentrace_format", "xentrail-agent", "xentrail-gen"]
PAGES = sorted(DOCS.glob("*.md"))

# The lab has neither a browser's server nor a dump at hand, so these two are run below.
VIEW = "xentrail view sched.trace"
RECOVER = "xentrail recover --dump vmcore crash.trace"
TESTED = {VIEW, RECOVER, *(line for page in MAN_PAGES for line in find_man_examples(page)),
          *(line for blocks in read_recipes().values() for block in blocks for line in block)}


def test_every_listed_command_is_known_here():
    need_xen()
    listed = re.findall(r"^  (\w+)  ", xentrail("--help").out, re.M)
    assert [*listed, "envoy"] == COMMANDS


@pytest.mark.parametrize("command", PROGRAMS + [f"xentrail {name}" for name in COMMANDS])
def test_help_has_examples_that_are_tested_and_names_its_man_page(command):
    run = Run(*command.split(), "--help")
    block, rest = re.search(r"\nExamples:\n((?:  .*\n)+)\n(.*)", run.out + run.err).groups()
    examples = [line.strip() for line in block.splitlines()]
    assert set(examples) <= TESTED
    assert any(command in example for example in examples)

    named = set(re.findall(r"([\w-]+)\(1\)", rest))
    pages = [set(re.findall(r"^\.Nm (\S+)", read_man_page(page).partition("\n.Nd ")[0], re.M))
             for page in MAN_PAGES]
    assert named <= set().union(*pages)
    assert any(command.replace(" ", "-") in names and named & names for names in pages)


def test_the_example_of_view_serves_the_page(tmp_path):
    (tmp_path / "sched.trace").symlink_to(SAMPLES / "capture-v1.trace.zst")
    with viewing(*VIEW.split()[2:], cwd=tmp_path) as address:
        with build_opener(ProxyHandler({})).open(address, timeout=60) as reply:
            assert b"<canvas" in reply.read()


def test_the_example_of_recover_saves_a_dump_s_records(tmp_path):
    write_core(tmp_path / "vmcore", memory(Ring().write(record(0x28004, 1000, 7))))
    assert Run(*RECOVER.split(), cwd=tmp_path).status == 0
    assert xentrail("info", "--json", tmp_path / "crash.trace").json["records"] == 1


def find_commands(page):
    """The arguments of each `xentrail` in the page's blocks of shell."""
    for line in sum(find_shell_blocks(page.read_text().replace("\\\n", "")), []):
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        arguments = None
        for word in [*words, ";"]:
            if set(word) <= set(words.punctuation_chars) and arguments:
                yield arguments
                arguments = None
            elif arguments is not None:
                arguments.append(word)
            elif word == "xentrail":
                arguments = []


@pytest.mark.parametrize("arguments", [
    pytest.param(arguments, id=f"{page.stem}-{arguments[0]}")
    for page in [PROJECT / "README.md", *PAGES] for arguments in find_commands(page)
    if arguments[0] in COMMANDS and "$" not in "".join(arguments)])
def test_the_options_in_the_docs_are_accepted(arguments, tmp_path):
    # Arguments are taken in turn, so only a line that is right gets as far as the help.
    run = xentrail(*arguments, "--help", cwd=tmp_path)
    assert run.status == 0 and run.out.startswith("Usage: "), run.err


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_in_the_readme_and_its_links_lead_somewhere(page):
    assert f"(docs/{page.name})" in (PROJECT / "README.md").read_text()
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = DOCS / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in find_anchors(target), f"{name}#{anchor}"
