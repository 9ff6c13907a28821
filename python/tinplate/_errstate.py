"""NumPy's `errstate`, as far as a device can obey it."""

from typing import Any

import numpy as np


def _check(actions: dict[str, Any]) -> None:
    for kind, action in actions.items():
        if action not in (None, "ignore", "warn"):
            raise ValueError(
                f"cannot obey {kind}={action!r}, since a device reports no errors of arithmetic; "
                "test the result with isfinite"
            )


class errstate(np.errstate):
    """As NumPy's, for "ignore" and "warn". A device reports no errors of arithmetic."""

    def __init__(self, **actions: Any) -> None:
        _check(actions)
        super().__init__(**actions)


def seterr(
    all: Any = None, divide: Any = None, over: Any = None, under: Any = None, invalid: Any = None
) -> Any:
    """As `errstate`, from now on. It returns the earlier settings."""
    actions = {"all": all, "divide": divide, "over": over, "under": under, "invalid": invalid}
    _check(actions)
    return np.seterr(**actions)
