"""Exceptions and error messages for invalid input."""


class InputError(ValueError):
    """Invalid input; the message names the cause and how to fix it."""


class UnsupportedError(InputError):
    """The data are valid, but insufficient or of the wrong type for this analysis."""


def check_integer(name: str, value: int, allowed: range) -> None:
    """Raise `InputError` unless ``value``, of parameter ``name``, is in ``allowed``."""
    if value not in allowed:
        raise InputError(
            f"{name} must be an integer from {allowed[0]} to {allowed[-1]:,} in steps "
            f"of {allowed.step}; got {value}."
        )


def format_killed_worker(step: str) -> str:
    """Return the message for a worker process that was killed during ``step``."""
    return (
        f"A worker process was killed during the step {step}, most likely for lack of "
        "memory. Run again with fewer jobs (--n-jobs), or with more memory for each "
        "worker. Finished work is kept."
    )
