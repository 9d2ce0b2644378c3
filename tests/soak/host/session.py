"""One session of the soak, from its start to the verdict on what it wrote."""

import shutil
import signal
from collections import Counter
from dataclasses import replace
from pathlib import Path

from accounting import Due, account_for_marks, account_for_node, whole_windows
from domains import Domain
from host import Host, read_events, read_json, summary
from plans import PATIENT, Plan
from stream import ZSTD_MAGIC, Capture
from xenlab.jobs import Job

XEN = "xen"


class Session:
    """`dues` has an entry for each node, and one for XEN."""

    def __init__(self, host: Host, domains: dict[str, Domain], plan: Plan, name: str):
        self.plan, self.name = plan, name
        self.job: Job | None = None
        self.pid = 0
        self.dues: dict[str, Due] = {}
        self._host, self._domains = host, domains
        self._is_cut_short = False

    def _counts(self) -> dict[str, int]:
        counts = {name: self._domains[name].count() for name in {"dom0", *self.plan.nodes}}
        return {name: counts[name] for name in self.plan.nodes} | {XEN: counts["dom0"]}

    def start(self) -> None:
        command = self.plan.command(self.name)
        if self.plan.is_daemons:
            self.pid = int(self._host.run(command).out)
        else:
            self.job = self._host.start(f"{command} -v")
            self.job.expect("step 6" if self.plan.nodes else "owner is pid")
            self.pid = self.job.pid
        self.dues = {name: Due(count + 1) for name, count in self._counts().items()}

    def note_end(self) -> None:
        """All that has passed by now belongs in what is saved next."""
        for name, count in self._counts().items():
            self.dues[name].end = count

    def await_end(self) -> None:
        if self.job:
            self.job.wait()
        self._host.run(f"while [ -e /proc/{self.pid}/fd/2 ]; do usleep 200000; done")
        if self.plan.nodes:
            # The hypervisor's part is a process of its own.
            self._host.run(f"lab-unlocked {self.name}/xen.trace")

    def stop(self, by: signal.Signals | None) -> None:
        """By a signal if it was typed and one is given, or else by `xentrail stop`."""
        self.note_end()
        if self.job and by:
            results = [self.job.stop(by)]
        else:
            results = [self._host.run(f"xentrail stop {self.pid}", check=False)]
            if self.job:
                results.append(self.job.wait())
        said = results[0].err
        was_cut = any(self.dues[node].doubtful_from is not None for node in self.plan.nodes)
        for result in results:
            if not (was_cut and result.status == 1 and "[incomplete]" in result.err):
                result.checked()
        if not self.plan.nodes:
            capture = self._host.capture(self.name)
            (self._host.share / self.name).unlink()
            assert summary(said) == (len(capture.records), capture.lost), said

    def kill(self) -> None:
        self.note_end()
        self._host.run(f"kill -KILL {self.pid}")
        self.await_end()
        for due in self.dues.values():
            due.doubt(due.end)
        if self.plan.nodes:
            return
        # What had not reached its file or its ring is gone, and nobody is left to count that.
        self._is_cut_short = True
        self.dues[XEN].end = 0
        if self.plan.is_flight_recorder:
            self._host.run(f"rm -f {self.name}; xentrail recover --pid {self.pid} {self.name}")

    def pull(self) -> None:
        self._host.run(f"xentrail pull {PATIENT} {self.name}", check=False)

    def snapshot(self) -> Counter[str]:
        self.note_end()
        self._host.run(f"xentrail snapshot --session {self.pid} {self.name}-snapshot")
        # A run that was cut short is only a gap there; its events are for the recording itself.
        dues = {name: replace(due, doubtful_from=0)
                if name != XEN and due.doubtful_from is not None else due
                for name, due in self.dues.items()}
        return self.judge(f"{self.name}-snapshot", dues)

    def judge(self, output: str, dues: dict[str, Due]) -> Counter[str]:
        """The output stays in the shared folder if it is found wanting."""
        self._host.run(f"cp -r {output} /share/ && rm -r {output}")
        path = self._host.share / output
        try:
            tally = self._judge_xen(path / "xen.trace" if self.plan.nodes else path, dues[XEN])
            for node in self.plan.nodes:
                tally += self._judge_node(path, node, dues[node])
        except AssertionError as error:
            raise AssertionError(f"{path}, of `{self.plan}`: {error}") from error
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
        return tally + Counter(outputs=1)

    def _judge_xen(self, path: Path, due: Due) -> Counter[str]:
        data = path.read_bytes()
        if self._is_cut_short and not data.startswith(ZSTD_MAGIC):
            data = whole_windows(data)
        capture = Capture(data)
        has_overwritten = False
        if capture.records:
            info = read_json(path, "info")
            assert self._is_cut_short or info["lost_records"] == capture.lost
            has_overwritten = self.plan.is_flight_recorder and (
                "whole_from_tsc" in (info["snapshot"] or {}) or not capture.is_described)
        return account_for_marks(capture, due, has_overwritten)

    def _judge_node(self, path: Path, node: str, due: Due) -> Counter[str]:
        runs = [run for run in read_json(path, "info")["nodes"] if run["name"] == node]
        assert runs and not any(run["invalid"] or run["missing"] for run in runs), runs
        events = read_events(path, "--filter", f'node == "{node}"')
        counted = sum(run["discarded"] + run["overwritten"] for run in runs)
        try:
            return account_for_node(events, self.plan.kinds, due, counted)
        except AssertionError as error:
            raise AssertionError(f"{node}: {error}") from error
