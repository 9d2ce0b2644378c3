"""From the options of `record --sockets` to the probe that an agent is sent."""

import shlex

import pytest
from programs import Run
from scripted_agent import PROBE, Agent


@pytest.fixture
def record(guests, tmp_path):
    return lambda line: Run(
        "fake-xentrail", *shlex.split(f"record --home home -T 20ms -r 0 {line} out"),
        env=guests.env, cwd=tmp_path)


@pytest.mark.parametrize("options, probe", [
    ("--sockets", "socket:*"),
    ("--payload 1K --stacks --sockets", "socket:*(stacks, payload=1024)"),
    ("--sockets --port 80,443 --port 53", "socket:*(port=80, port=443, port=53)"),
    ("--sockets --children --pid 7 --process 'Web Content, kworker/0:1),systemd-timesyncd'",
     'socket:*(process="Web Content", process="kworker/0:1)", process="systemd-timesyn", pid=7, '
     "children)"),
    ("-p 'web:SOCKET:TCP( Stacks , port = 80 ) /bytes > 1/'",
     "SOCKET:TCP( Stacks , port = 80 ) /bytes > 1/"),
])
def test_the_options_become_one_probe(guests, record, options, probe):
    web = guests.add("web", Agent())
    run = record(f"--on web {options}")
    assert run.status == 0, run.err
    assert [pairs["probe"] for kind, pairs in web.heard if kind == PROBE] == [probe]


@pytest.mark.parametrize("options, said", [
    ("--sockets", "need nodes; give --on"),
    ("--on web --stacks", "--stacks needs --sockets"),
    ("--on web --threads --port 80", "--port needs --sockets"),
    ("--on web --sockets --children", "--children needs --process or --pid"),
    ("--on web --sockets --payload 5K", "--payload: a payload of 5K is past the limit of 4096"),
    ("--on web --sockets --port 65536", '--port: "65536" is not a port'),
    ("--on web --sockets --port http", '--port: "http" is not a port'),
    ("--on web --sockets --port 80,", "a value is missing"),
    ("--on web --sockets --pid 0", "is not a process's id"),
    ("--on web --sockets --process /usr/sbin/nginx", 'such as "nginx", and not its path'),
    ("--on web --sockets --process 'php*'", "has no wildcards"),
    ("--on web --sockets --process 'a\"b'", "cannot have quotes"),
    (f"--on web --sockets --port {','.join(['1'] * 17)}", "the limit of 16 ports"),
    ("-p web:socket:sctp", "is tcp, udp, unix or *"),
    ("-p 'web:socket:unix(port=1)'", "Unix sockets have no ports"),
    ("-p 'web:socket:*(stack)'", 'did you mean "stacks"?'),
    ("-p 'web:socket:*(stacks=no)'", "stacks takes no value"),
    ("-p 'web:socket:*(payload)'", "as in payload=64"),
    ("-p 'web:socket:*(children)'", "give its name or its pid"),
    ("-p 'web:socket:*(process=\"a)'", "expected a closing quote"),
])
def test_a_slip_is_refused_before_any_agent_is_called(guests, record, options, said):
    web = guests.add("web", Agent())
    run = record(options)
    assert run.status == 2 and said in run.err
    assert not web.heard


@pytest.mark.parametrize("options, said", [
    ("--stacks", "needs --sockets"), ("--sockets --payload 5K", "past the limit of 4096")])
def test_run_refuses_the_same_slips(tmp_path, options, said):
    run = Run("xentrail-agent", "run", "-o", tmp_path / "out", *options.split(), "--", "true")
    assert run.status == 2 and said in run.err
