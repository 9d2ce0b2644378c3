"""The soak's judge must itself notice what it is there for."""

import pytest
from accounting import MARK, Due, account_for_marks, account_for_node
from stream import Capture, loss, record, window


def marks(*entries):
    """A number is a mark, and [COUNT] is a loss."""
    return Capture(window(0, *(loss(1, 1, *entry) if isinstance(entry, list)
                               else record(MARK, 1, entry) for entry in entries)))


def events(*entries):
    return [{"event": "lost", "fields": {"count": entry[0]}} if isinstance(entry, list)
            else {"event": "tick", "fields": {"n": entry}} for entry in entries]


@pytest.mark.parametrize("entries, doubtful_from", [
    ((), None), ((2, 3, 4), None), ((1, 2, 3), None), ((1, 2, 4), None), ((1, 2, 2, 3, 4), None),
    ((1, [1], 4), None), ((1, [0], 4), None), ((1, [0], 4), 3), (([0], 1, 4), 1)])
def test_a_number_that_is_absent_or_repeated_is_noticed(entries, doubtful_from):
    due = Due(1, 5, doubtful_from)
    with pytest.raises(AssertionError):
        account_for_marks(marks(*entries), due, has_overwritten=False)
    with pytest.raises(AssertionError):
        account_for_node(events(*entries), ["tick"], due, counted=entries.count([1]))


def test_a_count_or_the_gap_of_a_fault_stands_for_numbers():
    entries, due = (0, 1, [2], 4, [0], 8), Due(1, 9, doubtful_from=5)
    expected = {"present": 4, "counted": 2, "in a gap": 3}
    assert account_for_marks(marks(*entries), due, has_overwritten=False) == expected
    assert account_for_node(events(*entries), ["tick"], due, counted=2) == expected
