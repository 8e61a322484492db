"""How a run says that it did not measure what it claims."""


class InvalidRunError(Exception):
    """The figure would be wrong, so there is none."""


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise InvalidRunError(problem)


def require_between(what: str, value: float, low: float, high: float) -> None:
    require(low <= value <= high, f"{what}: {value:,.0f}, expected {low:,.0f} to {high:,.0f}")
