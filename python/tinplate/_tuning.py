"""Steering a kernel's tuning, and reading how it came out."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

# Values for each const; whole configurations; or the consts to search, which True leaves to us.
Tune = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]] | Iterable[str] | str | bool | None

_MOST_CONFIGURATIONS = 1024


class Trial(NamedTuple):
    """Values for a kernel's consts, with the seconds that it took, or why it was `skipped`."""

    consts: dict[str, Any]
    seconds: float | None
    skipped: str | None


class Tuning(NamedTuple):
    """How a kernel's consts were chosen for one class of calls. Printing it gives a table.

    The `trials` have the winner first, and those that were skipped last. It `was_cached` if an
    earlier process timed them. A search `is_inconclusive` if its results were all zeros or NaNs.
    """

    device: str
    trials: list[Trial]
    was_cached: bool
    is_inconclusive: bool

    @property
    def best(self) -> dict[str, Any] | None:
        """The winner's consts, which a call can take by name; or None if every trial failed."""
        return None if self.trials[0].skipped else self.trials[0].consts

    def __str__(self) -> str:
        labels = [", ".join(f"{k}={v}" for k, v in trial.consts.items()) for trial in self.trials]
        width = max(map(len, labels))
        lines = [f"Tuned on {self.device}" + (", by an earlier process" if self.was_cached else "")]
        for label, (_, seconds, skipped) in zip(labels, self.trials, strict=True):
            outcome = f"skipped: {skipped}" if seconds is None else f"{1e3 * seconds:.4f} ms"
            lines.append(f"  {label:{width}}  {outcome}")
        if self.is_inconclusive:
            lines.append("Its results were all zeros or NaNs, so nothing was varied.")
        return "\n".join(lines)


def _combinations(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    columns = {k: list(v) if isinstance(v, Iterable) else [v] for k, v in values.items()}
    count = math.prod(map(len, columns.values()))
    if count > _MOST_CONFIGURATIONS:
        raise ValueError(f"tune has {count} combinations, and may have {_MOST_CONFIGURATIONS}")
    return [dict(zip(columns, row, strict=True)) for row in itertools.product(*columns.values())]


def listed(tune: Tune) -> list[Any]:
    """A list of names to search, or of configurations."""
    if isinstance(tune, Mapping):
        return _combinations(tune)
    members: list[Any] = list(tune) if isinstance(tune, Iterable) else [tune]
    if isinstance(tune, str):
        return [tune]
    if any(all(isinstance(member, kind) for member in members) for kind in (str, Mapping)):
        return members
    raise TypeError(
        "tune takes a dict of values for each const, a list of dicts that are whole "
        f"configurations, the names of consts to search, or True; not {tune!r}"
    )


def tuned_names(tune: Tune) -> set[str]:
    """The consts that it names."""
    if tune is None or isinstance(tune, bool):
        return set()
    return {name for one in listed(tune) for name in ([one] if isinstance(one, str) else one)}
