"""NumPy's `errstate`, as far as a device can obey it."""

from typing import Any

import numpy as np


class errstate(np.errstate):
    """As NumPy's, for "ignore" and "warn". A device reports no errors of arithmetic."""

    def __init__(self, **actions: Any) -> None:
        for kind, action in actions.items():
            if action not in (None, "ignore", "warn"):
                raise ValueError(
                    f"errstate cannot obey {kind}={action!r}, since a device reports no errors of "
                    "arithmetic; test the result with isfinite"
                )
        super().__init__(**actions)
