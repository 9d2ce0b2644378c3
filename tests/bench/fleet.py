"""The export for ClickHouse, beside a real server's loading of it. See docs/benchmarks.md."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from reader import XENTRAIL, Command, Desk
from targets import verdict
from xenlab.clickhouse import ClickHouse

REPEATS = 5
RUNS = 3
MEMORY_TARGET_MB = 64


def time_load(server: ClickHouse, table: str, rows: Path) -> float:
    # The merging of earlier rows would slow it.
    server.client("-q", f"TRUNCATE TABLE xentrail.{table}_v2")
    with rows.open("rb") as stream:
        began = time.perf_counter()
        server.load(table, stream)
        return time.perf_counter() - began


def race(desk: Desk, server: ClickHouse, table: str, trace: Path) -> str:
    export: Command = [XENTRAIL, "export", "--clickhouse", "--no-index", "--table", table, trace]
    rows = desk.folder / "rows"
    subprocess.run([*export, "-o", rows], stderr=subprocess.DEVNULL, check=True)
    costs = [desk.measure(export) for _ in range(RUNS)]
    ours = statistics.median(cost.seconds for cost in costs)
    memory = max(cost.resident_mb for cost in costs)
    theirs = statistics.median(time_load(server, table, rows) for _ in range(RUNS))
    count = server.ask(f"SELECT count() AS n FROM xentrail.{table}_v2")[0]["n"]
    server.client("-q", f"TRUNCATE TABLE xentrail.{table}_v2")
    rows.unlink()
    return (f"  {table}, {count:,} rows: export {ours:.2f} s, load {theirs:.2f} s: "
            f"{verdict(ours < theirs)}; {memory:.0f} MB: {verdict(memory <= MEMORY_TARGET_MB)}")


def clickhouse(desk: Desk) -> Iterator[str]:
    trace = desk.repeat(REPEATS)
    folder = desk.folder / "clickhouse"
    folder.mkdir()
    yield (f"`export --clickhouse`; median of {RUNS} (targets: faster than the server loads it, "
           f"in {MEMORY_TARGET_MB} MB)")
    with ClickHouse(folder) as server:
        server.client("-n", given=subprocess.check_output(
            [XENTRAIL, "export", "--clickhouse", "--table", "schema"]))
        for table in "events", "runstates":
            yield race(desk, server, table, trace)
    trace.unlink()
