"""What the benchmarks share."""


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"
