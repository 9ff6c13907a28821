"""`jit`: keeps recordings of a function's calls, and chooses among them.

The library records and replays the work on arrays. What is left for Python is to know that a call
is the same in every other way (`guards`), and to put the results together again (`results`).
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

from .. import _core
from .._array import Array
from .check import Unguardable
from .names import Place
from .recording import Attempt, Habit, Recording

P = ParamSpec("P")
R = TypeVar("R")

_KEPT_RECORDINGS = 16
_KEPT_HABITS = 64
_KEPT_NOTES = 8
# After so many recordings with no replay, each waits twice as many calls as the last.
_FREE_RECORDINGS = 4
_LONGEST_WAIT = 1024
# After so many for any arguments, new ones are recorded only when they come again.
_FREE_ARGUMENTS = 16
# What `jit_replay` gives if the recording is this call's, but is not replayed.
_CANNOT_REPLAY, _OTHER_VERDICT = -2, -3


def _look_of(value: Any) -> Any:
    if isinstance(value, Array):
        return value.shape, value._code
    return value if type(value) in (int, float, bool, str) else type(value)


class Jitted(Generic[P, R]):
    """A function that `jit` has wrapped. `replays` counts the calls that did not run it."""

    __wrapped__: Callable[P, R]

    def __init__(self, function: Callable[P, R]) -> None:
        update_wrapper(self, function, updated=())
        self.replays = 0
        self._recordings: tuple[Recording, ...] = ()  # the latest to be used is first
        self._habits: dict[Any, Habit] = {}
        self._wasted = self._recorded = 0
        self._notes: dict[tuple[str, Place], None] = {}

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        is_named = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_named else (Jitted, (self.__wrapped__,))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if _core.jit_is_nested():
            return self.__wrapped__(*args, **kwargs)
        difference = None
        for own in self._recordings:
            found = own.check(args, kwargs)
            if isinstance(found, int):
                difference = difference or own.reasons[found]
                continue
            made = _core.jit_replay(own.handle, found, own.generators, own.are_scalars)
            if not isinstance(made, int):
                self.replays += 1
                own.habit.wasted = own.habit.wait = self._wasted = 0
                if own.credit < _KEPT_RECORDINGS:
                    own.credit += 1
                if own is not self._recordings[0]:
                    self._put_first(own)
                return own.build(made, found)  # type: ignore[no-any-return]
            if made == _OTHER_VERDICT:
                self._lose_faith(own)
            if made < 0:
                return self.__wrapped__(*args, **kwargs)
            difference = difference or own.inputs[made]
        if habit := self._habit_if_due(args, kwargs):
            if difference:
                self._note(f"recorded again, since {difference[0]}", difference[1])
            return self._record(args, kwargs, habit)
        return self.__wrapped__(*args, **kwargs)

    def explain(self) -> str:
        """Says how many calls were replays, and why others recorded again or ran the function."""
        name = getattr(self, "__qualname__", "The function")
        lines = [f"{name}: {self._recorded} recorded, {self.replays} replayed"]
        for note, place in list(self._notes):
            lines.append(f"{place[0]}:{place[1]}: {note}" if place else note)
        return "\n".join(lines)

    # ---- Keeping recordings ----

    def _note(self, note: str, place: Place) -> None:
        others = [other for other in list(self._notes) if other != (note, place)]
        self._notes = dict.fromkeys([*others[1 - _KEPT_NOTES :], (note, place)])

    def _put_first(self, own: Recording) -> None:
        others = (other for other in self._recordings if other is not own)
        self._recordings = (own, *others)[:_KEPT_RECORDINGS]

    def _lose_faith(self, own: Recording) -> None:
        self._note("ran the function, since a check of its values has failed", None)
        own.credit -= 2
        if own.credit < 0:
            self._recordings = tuple(other for other in self._recordings if other is not own)

    def _habit_if_due(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Habit | None:
        look = *map(_look_of, args), *map(_look_of, kwargs.values())
        habit = self._habits.get(look)
        if habit is None:
            if len(self._habits) >= _KEPT_HABITS:
                self._habits = {}
            habit = self._habits[look] = Habit(wait=int(self._wasted >= _FREE_ARGUMENTS))
        if habit.wait:
            habit.wait -= 1
            return None
        self._wasted += 1
        habit.wasted += 1
        if habit.wasted > _FREE_RECORDINGS:
            habit.wait = min(2 ** min(habit.wasted - _FREE_RECORDINGS, 32), _LONGEST_WAIT)
        return habit

    # ---- Recording ----

    def _record(self, args: Any, kwargs: Any, habit: Habit) -> R:
        try:
            attempt = Attempt(self.__wrapped__, args, kwargs)
        except Unguardable as problem:
            self._note(f"ran the function, since it {problem}", problem.place)
            attempt = None
        if not attempt:
            return self.__wrapped__(*args, **kwargs)
        result: R = attempt.run()
        self._recorded += attempt.is_made
        if attempt.problem:
            self._note(f"ran the function, since it {attempt.problem}", attempt.place)
        if attempt.recording:
            attempt.recording.habit = habit
            self._put_first(attempt.recording)
        return result


def jit(function: Callable[P, R], /) -> Jitted[P, R]:
    """A function that gives the same results and makes the same writes, with less of Python's time.

    It records the work of a call, and replays that for later calls that it can show to be the same.
    Any other call runs `function`, and `explain()` says why. It serves for methods too.
    """
    if not callable(function):
        raise TypeError(f"jit takes a function, not {type(function).__name__}")
    return Jitted(function)
