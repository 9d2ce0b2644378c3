"""xentrace_format: the stock tool's bytes where that has any, and help where it has none."""

import os
import pty
import random
import select
import signal
import struct
import subprocess
from contextlib import contextmanager

import pytest
from programs import BUILD, Run, compressed
from stream import PADDING, WINDOW, record, swapped, window

EVENT, IRQ = 0x21001, 0x1F004
KEYS = ["cpu", "tsc", "event", "reltsc", *"1234567"]
SMALL = window(1, record(EVENT, 100, 7), record(0x2800A, None)) + window(0, record(EVENT, 90, 8))
CLEAN = "# Rules\n0x21001 on %(cpu)d at %(tsc)d: %(1)x\n\n0x2800a other\n"
SMALL_LINES = "on 1 at 100: 7\nother\non 0 at 90: 8\n"


@pytest.fixture(name="defs")
def fixture_defs(tmp_path):
    path = tmp_path / "rules"
    path.write_text(CLEAN)
    return path


@pytest.fixture(name="formatted")
def fixture_formatted(defs):
    def formatted(rules, trace, *options, **settings):
        defs.write_bytes(rules if isinstance(rules, bytes) else rules.encode())
        return Run("xentrace_format", *options, defs, input=trace, **settings)
    return formatted


def outcome(run):
    return run.status, run.tags, run.out


def as_python(template, values):
    try:
        return template % values + "\n"
    except TypeError:
        return f"{template}\n{values}\n"


def random_number(chance, bits):
    return chance.choice([
        0, -1, chance.getrandbits(chance.randint(1, bits)), chance.getrandbits(bits),
        10 ** chance.randint(1, 19) - chance.randint(0, 5), 15625 << chance.randint(0, 49),
    ]) % 2 ** bits


def random_field(chance):
    return "".join([
        "%", f"({chance.choice(KEYS + ['tsc', 'reltsc'] * 3)})" if chance.random() < 0.97 else "",
        *chance.choices("#00-+ ", k=chance.choice([0, 0, 1, 1, 2, 3])),
        chance.choice(["", "", "8", "16", str(chance.randint(1, 30))] * 20 + ["300"]),
        chance.choice(["", "", "", ".", f".{chance.randint(0, 25)}"] * 20 + [".900"]),
        chance.choice([""] * 9 + ["h", "l", "L"]), chance.choice("dddiuoxxxXeEfFgGsra")])


@pytest.mark.parametrize("mhz", [0, 1, 2596, 2596.095, 0.01, -3, 2 ** 18, 10 ** 18])
def test_random_templates_print_what_python_prints(formatted, mhz):
    chance = random.Random(mhz)
    rules, records, expected, last = [], [], [], 0
    for event in range(0x30000, 0x30000 + 3000):
        template = "|" * chance.choice([1, 31, 32, 33, 70]) + "".join(
            random_field(chance) + chance.choice(["", " ", "%%", "\\n", "é"])
            for _ in range(chance.randint(1, 3)))
        rules.append(f"{event} {template}\n")
        for _ in range(3):
            tsc = random_number(chance, 64)
            words = [random_number(chance, 32) for _ in range(chance.randint(0, 7))]
            records.append(record(event, tsc, *words))
            if tsc < last:
                expected.append(f"TSC stepped backward cpu 3 !  {tsc} {last}\n")
            values = [3, tsc / (mhz * 1e6) if mhz else tsc, event, tsc - last if last else 0]
            expected.append(as_python(template, dict(zip(KEYS, values + words + [0] * 7))))
            last = tsc
    run = formatted("".join(rules), window(3, *records), "-c", mhz)
    assert (run.status, run.tags) == (0, [])
    assert run.out.splitlines() == "".join(expected).splitlines()


@pytest.mark.parametrize("template", [
    "%s", "%.20r and %(1)d", "%(1)d %s", "%s %s", "100% done", "%(1)d %y", "%(1)*d", "%*",
    "%(tsc)x %(nothing)d", "%(tsc)c", "%(1)#g", "%(tsc)r", "%(2)c|%(3)5c|%(4)-05.0c|%(5)c",
    "%(1).2000000000s", "%(tsc).2000000g", "%(1)d\0%(2)d", "%(1).*f", "%(1)*.*", "%(tsc)*"])
def test_odd_templates_print_what_python_prints(formatted, template):
    words = [9999995, 65, 0xE9, 0x20AC, 0x1F600, 0, 0]
    values = dict(zip(KEYS, [0, 2 ** -24, EVENT, 0, *words]))
    run = formatted(f"{EVENT} {template}", window(0, record(EVENT, 15625, *words)), "-c", 2 ** 18)
    assert outcome(run) == (0, [], as_python(template, values))


def test_rounding_into_the_exponent_keeps_the_zeros(formatted):
    run = formatted(f"{EVENT} %(tsc)#g", window(0, record(EVENT, 999_999_500_000)), "-c", 1)
    assert run.out == "1.00000e+06\n"


@pytest.mark.parametrize("template, tag, said", [
    ("%(8)d", "bad-template", '"%(8)" has an unknown key'),
    ("%(1", "bad-template", 'lacks the ")"'),
    ("%(1)d%", "bad-template", "lacks its conversion"),
    ("%(1)lld", "bad-template", '"%(1)ll" has an unknown conversion'),
    ("%(1)5%", "bad-template", "unknown conversion"),
    ("%(1)99999999999d", "limit", "64 MiB"),
    ("so far %(1)c", "bad-character", "0x110000"),
    ("%(2)c", "bad-character", "0xd800"),
])
def test_a_faulty_template_fails_only_when_a_record_needs_it(formatted, template, tag, said):
    rules = f"{CLEAN}5 {template}\n"
    assert outcome(formatted(rules, SMALL)) == (0, [], SMALL_LINES)
    run = formatted(rules, SMALL + window(0, record(5, None, 0x110000, 0xD800)) + SMALL)
    assert outcome(run) == (1, [tag], SMALL_LINES)
    assert "rules:5: " in run.err and said in run.err


@pytest.mark.parametrize("rules", [
    "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r"), CLEAN.rstrip(),
    CLEAN.replace("\n", "\n \t"), CLEAN.replace("\n", "\n\t \r\n"), CLEAN.replace("1 on", "1\ton"),
    CLEAN.replace("0x2800a", "0X2800A"), CLEAN.replace("a other", "a\xa0\u3000other"),
    CLEAN.replace("0x2800a", "\ufeff0x2800a"), "0x21001 replaced\n" + CLEAN,
    b"# caf\xe9\n" + CLEAN.encode()])
def test_how_the_rules_were_saved_makes_no_difference(formatted, rules):
    assert outcome(formatted(rules, SMALL)) == (0, [], SMALL_LINES)


def test_a_template_keeps_every_byte_to_the_end_of_its_line(formatted):
    template = "# é\u2028\f\\t \t"
    assert formatted(f"0 {template}\r\n", window(0)).out == template + "\n"
    run = formatted(b"\n0 caf\xe9\n", window(0))
    assert (run.status, run.tags, run.raw_out) == (0, ["not-utf8"], b"caf\xe9\n")
    assert "rules:2: " in run.err


@pytest.mark.parametrize("spelled, event", [
    ("0o17", 15), ("0B1_01", 5), ("1_000", 1000), ("0x_fF", 255), ("0x21001+0x100", 0x21101),
    ("(2<<16)|0x1001", 0x21001), ("1+2*3<<1", 14), ("7&~2^8|16", 29), ("2**3**2", 512),
    ("-2**2+9", 5), ("-7//2+9", 5), ("-7%5", 3), ("20-5-3", 12), ("-(-64>>2)", 16),
    ("9#comment", 9), ("0xfffffff", 0xFFFFFFF)])
def test_an_id_is_an_integer_as_python_spells_it(formatted, spelled, event):
    run = formatted(f"0_0 other\n{spelled} own\n", window(0, record(event, None)))
    assert outcome(run) == (0, [], "other\nown\n")


@pytest.mark.parametrize("spelled", ["-1", "0x10021001", "0x1" + "0" * 30 + "21001"])
def test_an_id_that_no_event_has_matches_nothing(formatted, spelled):
    run = formatted(f"{CLEAN}{spelled} never\n", SMALL)
    assert outcome(run) == (0, ["no-effect"], SMALL_LINES) and "rules:5: " in run.err


@pytest.mark.parametrize("line, tag", [
    ("0x21001", "no-template"), ("0x21001 \t", "no-template"),
    *((f"{spelled} text", "bad-id") for spelled in [
        "open('ran','w')", "mhz", "'5'", "1.0", "4/2", "010", "0x", "0b2", "1__0", "1_", "5L", "1+",
        "(1", "1)", "()", "1//0", "1<<-1", "9**9**9", "1<<64>>60", "9" * 20 + "&1",
        "(" * 300 + "1" + ")" * 300])])
def test_a_wrong_rule_is_refused_with_its_line(formatted, tmp_path, line, tag):
    run = formatted(CLEAN.replace("\n", "\r\n") + line, SMALL, cwd=tmp_path)
    assert outcome(run) == (1, [tag], "") and "rules:5: " in run.err
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_named(formatted, encoding):
    assert outcome(formatted(CLEAN.encode(encoding), SMALL)) == (1, ["not-utf8"], "")


def test_a_file_with_no_rules_says_so(formatted):
    assert outcome(formatted("# Nothing yet\n", SMALL)) == (0, ["no-rules"], "")


def test_each_cpu_has_its_own_time(formatted):
    trace = (window(0, record(EVENT, 100), record(PADDING, None), record(EVENT, 130))
             + window(0xFFFFFFFF, record(EVENT, 50)) + window(0, record(EVENT, 110))
             + window(0xFFFFFFFF, record(EVENT, 55)))
    assert formatted("0 %(cpu)x %(tsc)d %(reltsc)x", trace).out.splitlines() == [
        "0 0 0", "0 100 0", "0 0 0", "0 130 1e", "ffffffff 0 0", "ffffffff 50 0", "0 0 0",
        "TSC stepped backward cpu 0 !  110 130", "0 110 -14", "ffffffff 0 0", "ffffffff 55 5"]


def test_stray_cpu_numbers_have_a_limit(formatted):
    trace = b"".join(window(4096 + 9 * i, record(EVENT, 1)) for i in range(65537))
    assert outcome(formatted(f"{EVENT} x", trace)) == (1, ["limit"], "x\n" * 65536)


def test_only_two_events_lose_the_high_bits_of_their_first_word(formatted):
    trace = window(0, *(record(event, 1, 0xABC00017) for event in (0x20100D, 0x20100E, 0x20200E)))
    assert formatted("0 %(1)x", trace).out.split() == ["0", "17", "17", "abc00017"]


def test_irqs_share_their_totals_and_a_negative_time_ends_the_run(formatted):
    trace = window(0, record(IRQ, 1, 8, 10, 15), record(IRQ, 2, 300, 0, 0xFFFFFFFF),
                   record(IRQ, 3, 9, 1, 2), record(IRQ, 4, 9, 2, 1), record(IRQ, 5, 9, 1, 2))
    assert outcome(formatted(f"{IRQ} %(1)d %(2)d %(3)x %(4)x", trace)) == (
        0, ["ended-early"], "8 1 5 5\n300 2 100000004 ffffffff\n9 3 100000005 ffffffff\n")


def test_the_lengths_of_windows_give_only_a_warning(formatted):
    trace = record(WINDOW, 5, 2) + record(EVENT, 6, 1) + record(WINDOW, None) + record(EVENT, 7, 2)
    assert outcome(formatted(CLEAN, trace)) == (0, ["damaged"], "on 2 at 6: 1\non 0 at 7: 2\n")


def test_compressed_and_swapped_traces_are_read(formatted):
    for trace in (compressed(SMALL), swapped(SMALL), compressed(swapped(SMALL))):
        assert outcome(formatted(CLEAN, trace)) == (0, [], SMALL_LINES)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("layout, top", [("IQI5I", 2 ** 32 - 1), ("IQI4x5Q", 2 ** 64 - 1)])
def test_old_records_are_read(formatted, order, layout, top):
    trace = b"".join(struct.pack(order + layout, i % 2, 1000 + i, 0x2F001, i, 0, 0, 0, top)
                     for i in range(3000))
    run = formatted("0x2f001 %(cpu)d %(reltsc)d %(1)d %(5)x %(5)016x %(6)d", trace + b"\0")
    assert outcome(run) == (0, ["cut-short"], "".join(
        f"{i % 2} {2 * (i > 1)} {i} {top:x} {top:016x} 0\n" for i in range(3000)))
    assert f"byte {len(trace)};" in run.err


@pytest.mark.parametrize("missing", range(1, 16))
def test_a_cut_record_gives_one_warning_with_its_offset(formatted, missing):
    run = formatted(CLEAN, SMALL[:-missing])
    assert outcome(run) == (0, ["cut-short"], "on 1 at 100: 7\nother\n")
    assert f"byte {len(SMALL) - 16};" in run.err


def test_a_cut_frame_gives_one_warning(formatted):
    trace = compressed(SMALL + SMALL[:5]) + compressed(SMALL[5:])[:8]
    assert outcome(formatted(CLEAN, trace)) == (0, ["cut-short"], SMALL_LINES)


@pytest.mark.parametrize("trace, expected", [
    (b"", (0, ["empty"], "")), (SMALL[:2], (0, ["cut-short"], "")),
    (b"hi", (1, ["not-a-trace"], "")), (CLEAN.encode() * 2000, (1, ["not-a-trace"], "")),
    (bytes(4096), (1, ["not-a-trace"], "")), (b"noise" + SMALL, (0, ["damaged"], SMALL_LINES)),
], ids=["empty", "cut", "short", "text", "zeros", "noise"])
def test_input_that_does_not_begin_as_a_trace_is_explained(formatted, trace, expected):
    assert outcome(formatted(CLEAN, trace)) == expected


@pytest.mark.parametrize("options, shown", [
    (["-c", "0"], "5000000"), (["-c2"], "2.5"), (["-c", "-2"], "-2.5"), (["-c", "002"], "2.5"),
    (["-c", " +1_0\n"], "0.5"), (["-c1", "-c", "5", "--"], "1.0"), (["-c2.5"], "2.0"),
    (["-c", ".5"], "10.0"), (["-c", "2."], "2.5"), (["-c", "0.0"], "5000000")])
def test_the_rate_is_a_number_as_python_reads_it(formatted, options, shown):
    run = formatted(f"{EVENT} %(tsc)s", window(0, record(EVENT, 5_000_000)), *options)
    assert outcome(run) == (0, [], shown + "\n")


@pytest.mark.parametrize("line, tag", [
    ("", "usage"), ("-c", "usage"), ("-c 5", "usage"), ("-h", "usage"), ("--help f", "usage"),
    *((f"-c {rate} f", "bad-number") for rate in [
        "2,4", ".", "1.2.3", "nan", "1e3", "0.009", "0x10", "1__0", "_1", "1_", "-", "9" * 19])
])
def test_wrong_usage_gives_the_help_and_status_1(line, tag):
    run = Run("xentrace_format", *line.split())
    assert outcome(run) == (1, [tag], "") and run.err.startswith("Usage: xentrace_format")


def test_arguments_after_the_rules_are_ignored_with_a_note(defs):
    run = Run("xentrace_format", defs, "-c", "5", input=SMALL)
    assert outcome(run) == (0, ["no-effect"], SMALL_LINES)


@pytest.mark.parametrize("name", ["missing", "it's", "'\"\\", "é\t\x1b\u202e\udcff", "/"])
def test_rules_that_cannot_be_read_give_pythons_message_on_stdout(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OSError) as raised:
        open(name, encoding="utf-8")
    run = Run("xentrace_format", name)
    assert (run.status, run.out, len(run.tags)) == (1, f"{raised.value}\n", 1)


def test_a_trace_cannot_control_a_terminal(formatted):
    rules, trace = f"{EVENT} \x1b[1m%(1)c%(2)c%(3)c%(4)c", window(
        0, record(EVENT, 1, 0x1B, 0x9B, 0xDC9B, 0xE9))
    assert formatted(rules, trace).raw_out == b"\x1b[1m\x1b\xc2\x9b\x9b\xc3\xa9\n"
    ours, theirs = pty.openpty()
    with open(ours, "rb") as screen, open(theirs, "wb") as terminal:
        assert formatted(rules, trace, stdout=terminal).status == 0
        assert screen.readline().decode() == "\x1b[1m\\x1b\\xc2\\x9b\\x9bé\r\n"


def test_output_that_cannot_be_written_is_a_failure(formatted):
    with open("/dev/full", "wb") as full:
        assert outcome(formatted(CLEAN, SMALL, stdout=full)) == (1, ["write-failed"], "")


def test_a_reader_that_leaves_ends_the_run_quietly(formatted):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        assert outcome(formatted(CLEAN, SMALL, stdout=pipe)) == (0, [], "")


@contextmanager
def following(defs):
    with subprocess.Popen([BUILD / "xentrace_format", defs], bufsize=0, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def answer(process, data):
    process.stdin.write(data)
    assert select.select([process.stdout], [], [], 60)[0]
    return process.stdout.read(4096).decode()


@pytest.mark.parametrize("pack", [bytes, compressed])
def test_a_live_pipe_is_answered_before_it_ends(defs, pack):
    with following(defs) as process:
        assert answer(process, pack(SMALL[:30])) == "on 1 at 100: 7\n"
        assert answer(process, pack(SMALL[30:])) == "other\non 0 at 90: 8\n"


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_between_records(defs, number):
    with following(defs) as process:
        assert answer(process, SMALL[:30]) == "on 1 at 100: 7\n"
        process.send_signal(number)
        assert (process.wait(60), process.stdout.read(), process.stderr.read()) == (0, b"", b"")
