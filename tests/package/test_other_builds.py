"""The static build, that for arm64 and that without Xen give the answers of the usual one."""

import shlex
import shutil
import subprocess

import pytest
from programs import BUILD, SAMPLES
from sysroot import sysroot
from trees import attempt, environment, files_in, make, run

WITHOUT_XEN = BUILD / "without-xen"
HIDDEN_XEN = BUILD / "hidden-xen"
STATIC = BUILD / "static/xentrail"
QUESTIONS = [
    "info --json capture-v1.trace.zst",
    "dump --json events-4.17-patched.trace.zst",
    "dump events-4.20.trace.zst",
    "report --json summary,runstate,latency,pcpu,exits,hypercalls,irqs events-4.17.trace.zst",
    "why 0 capture-v1.trace.zst",
    "dump --json --filter 'node == \"web\"' recording-v1",
    "export --perfetto pool-v1",
]


def on_arm64(program):
    return ["qemu-aarch64", "-L", sysroot(), BUILD / "arm64" / program]


def answer(program, question):
    return subprocess.run([*program, *shlex.split(question), "--no-index"], cwd=SAMPLES,
                          capture_output=True, check=True, timeout=120).stdout


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_readers_agree_to_the_byte(question):
    native = answer([BUILD / "xentrail"], question)
    assert len(native) > 100
    assert answer(on_arm64("xentrail"), question) == native
    assert answer([WITHOUT_XEN / "xentrail"], question) == native
    assert answer([STATIC], question) == native
    assert answer(on_arm64("static/xentrail"), question) == native


@pytest.mark.parametrize("pack", ["tar -cjf", "tar -cJf", "zip -qr"])
def test_the_static_xentrail_unpacks_and_reads_xml_with_no_other_file(pack, tmp_path):
    shutil.copytree(SAMPLES / "recording-v1", tmp_path / "enregistré")
    run(*pack.split(), "packed", "enregistré", cwd=tmp_path)
    packed, = tmp_path.glob("packed*")
    done = attempt(STATIC, "dump", "--json", packed, env=environment(LD_DEBUG="files"))
    assert (done.stdout, done.stderr) == (run(BUILD / "xentrail", "dump", "--json", packed), "")
    assert '"node":"web"' in done.stdout.replace(" ", "")


def test_the_static_xentrail_names_an_encoding_that_it_lacks(tmp_path):
    (tmp_path / "own.xml").write_text(
        '<?xml version="1.0" encoding="windows-1252"?><events version="1"/>')
    question = "dump", "--events", tmp_path / "own.xml", SAMPLES / "capture-v1.trace.zst"
    run(BUILD / "xentrail", *question)
    done = attempt(STATIC, *question)
    assert done.returncode == 1 and "own.xml:1: Unsupported encoding windows-1252" in done.stderr


def test_the_static_xentrail_refuses_plugins_in_words(tmp_path):
    shutil.copy(BUILD / "plugins/sources/ctf.so", tmp_path / "own.so")
    for question in (("dump", SAMPLES / "lttng-ust"),
                     ("report", "own", SAMPLES / "capture-v1.trace.zst")):
        done = attempt(STATIC, *question, env=environment(XENTRAIL_PLUGIN_PATH=str(tmp_path)))
        assert done.returncode == 1 and done.stderr.endswith("[static-build]\n")


def test_the_formatter_and_its_rules_are_the_same_on_arm64(tmp_path):
    rules = run(*on_arm64("xentrail-gen"), "defs")
    assert rules == run(BUILD / "xentrail-gen", "defs")
    (tmp_path / "defs").write_text(rules)
    run("zstd", "-d", SAMPLES / "stock-4.17.trace.zst", "-o", tmp_path / "t")
    printed = []
    for program in on_arm64("xentrace_format"), [BUILD / "xentrace_format"]:
        with open(tmp_path / "t", "rb") as trace:
            printed.append(run(*program, tmp_path / "defs", stdin=trace))
    assert printed[0] == printed[1] != ""


@pytest.mark.parametrize("program", ["xentrace", "static/xentrace"])
def test_the_collector_for_arm64_gets_as_far_as_looking_for_xen(program, tmp_path):
    assert "AArch64" in run("readelf", "-h", BUILD / "arm64" / program)
    arm64, native = (attempt(*command, "-T", "1", "t", cwd=tmp_path)
                     for command in (on_arm64(program), [BUILD / program]))
    assert (arm64.returncode, arm64.stderr) == (1, native.stderr)


def test_without_xen_nothing_links_with_it():
    assert "hidden-xen/include" in (WITHOUT_XEN / "compile-command").read_text()
    for program in "xentrail", "xentrail-gen", "xentrace_format", "xentrail-agent":
        assert "libxen" not in run("ldd", WITHOUT_XEN / program)
    assert "libxenctrl" in run("ldd", BUILD / "xentrail")
    assert "[built-without-xen]" in attempt(WITHOUT_XEN / "xentrail", "record").stderr


@pytest.mark.parametrize("source, options", [
    ("#include <xenctrl.h>", ""), ("#include <xen/trace.h>", ""), ("", "-lxenstore")])
def test_the_stand_ins_stop_whatever_uses_xen(source, options, tmp_path):
    done = attempt("cc", f"-I{HIDDEN_XEN}/include", f"-L{HIDDEN_XEN}/lib", "-xc", "-",
                   *options.split(), input=source + "\nint main(void) {}\n", cwd=tmp_path)
    assert done.returncode and "is Xen's" in done.stderr


def test_a_build_that_lacks_xen_says_what_to_do(tmp_path):
    done = make(f"BUILD={tmp_path}", "have-libraries",
                env=environment(PKG_CONFIG_PATH=str(HIDDEN_XEN / "lib/pkgconfig")))
    assert done.returncode and "`make XEN=0` needs none" in done.stderr
    assert files_in(tmp_path) == set()
