"""Is each of lab-ticker's numbers in a trace, or counted as lost?"""

import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from stream import LOST, Capture

MARK = 0x0800F50A
DOM0_CPU = 0


@dataclass(frozen=True)
class Loss:
    count: int  # 0 for a gap of unknown size


@dataclass
class Due:
    """What passed while a session was certainly recording: from `first`, and below `end`."""

    first: int
    end: int = 0
    # After a fault, a gap may stand for the numbers from here on.
    doubtful_from: int | None = None

    def doubt(self, number: int) -> None:
        if self.doubtful_from is None or number < self.doubtful_from:
            self.doubtful_from = number

    def lacking(self, hole: range, losses: list[Loss]) -> int:
        """How many numbers of a hole must have been counted."""
        if Loss(0) in losses and self.doubtful_from is not None:
            return len(range(hole.start, min(hole.stop, self.doubtful_from)))
        return len(hole)


def find_holes(series: list[int | Loss], due: Due) -> Iterator[tuple[range, list[Loss]]]:
    """Each run of absent numbers, with the losses that stand between its neighbours."""
    last = None
    losses: list[Loss] = []
    for entry in series:
        if isinstance(entry, Loss):
            losses.append(entry)
            continue
        assert last is None or entry > last, f"{entry} comes after {last}"
        if last is None:
            hole = range(due.first, min(entry, due.end))
        else:
            hole = range(last + 1, entry)
        if hole:
            yield hole, losses
        last, losses = entry, []
    if hole := range(due.first if last is None else last + 1, due.end):
        yield hole, losses


def whole_windows(data: bytes) -> bytes:
    """A collector that is killed may leave half a window."""
    at = 0
    while at + 12 <= len(data):
        end = at + 12 + struct.unpack_from("<I", data, at + 8)[0]
        if end > len(data):
            break
        at = end
    return data[:at]


def account_for_marks(capture: Capture, due: Due, has_overwritten: bool) -> Counter[str]:
    """A LOST record stands where its records would have been, so each hole has its own."""
    series: list[int | Loss] = [
        record.words[0] if record.event == MARK else Loss(record.words[0])
        for record in capture.on(DOM0_CPU) if record.event in (MARK, LOST)]
    numbers = [entry for entry in series if isinstance(entry, int)]
    tally = Counter(present=len(numbers))
    for hole, losses in find_holes(series, due):
        if has_overwritten and (not numbers or hole.stop <= numbers[0]):
            tally["overwritten"] += len(hole)
            continue
        lacking = due.lacking(hole, losses)
        # Xen itself drops records without a count if its ring is full as tracing stops.
        if hole.stop == due.end and Loss(0) in losses:
            lacking = 0
        assert lacking <= sum(loss.count for loss in losses), f"Xen lacks {hole}; {losses}, {due}"
        tally.update({"counted": lacking, "in a gap": len(hole) - lacking})
    return tally


def number_of(event: dict[str, Any]) -> int:
    fields = event["fields"]
    return int(fields["n"]) if "n" in fields else int.from_bytes(fields["payload"], "little")


def account_for_node(events: list[dict[str, Any]], kinds: list[str], due: Due,
                     counted: int) -> Counter[str]:
    """A node counts for all its kinds of event together, so `counted` must cover their sum."""
    tally: Counter[str] = Counter()
    lacks = []
    for kind in kinds:
        series: list[int | Loss] = [
            number_of(event) if event["event"] == kind else Loss(event["fields"]["count"])
            for event in events if event["event"] in (kind, "lost")]
        assert due.doubtful_from is not None or Loss(0) not in series, "a gap, and no fault"
        tally["present"] += sum(isinstance(entry, int) for entry in series)
        for hole, losses in find_holes(series, due):
            lacking = due.lacking(hole, losses)
            tally.update({"counted": lacking, "in a gap": len(hole) - lacking})
            lacks.append((kind, hole, lacking))
    assert tally["counted"] <= counted, f"{counted} are counted, and these lack: {lacks}; {due}"
    return tally
