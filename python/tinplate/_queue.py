"""Queues, command lists, events, and timing on the device."""

from typing import Any, Self

from . import _core
from ._array import Shape
from ._device import DeviceLike, handle_of
from ._kernel import Kernel
from ._native import NativeKernel


class Event:
    """Work that has been submitted to a queue."""

    __module__ = "tinplate"

    def __init__(self, handle: object) -> None:
        self._handle = handle

    def wait(self) -> None:
        _core.event_wait(self._handle)

    def seconds(self, until: "Event | None" = None) -> float:
        """Waits, then gives the device's time from this work's start to its end, or another's."""
        return _core.event_seconds(self._handle, (until or self)._handle)


class Commands:
    """Launches that are recorded once, and can be submitted any number of times."""

    __module__ = "tinplate"

    def __init__(self, device: DeviceLike = None) -> None:
        self._handle = _core.commands_new(handle_of(device))

    def call(self, kernel: Kernel, /, *args: object, **named: object) -> Any:
        """Records a call of a tile kernel. The outputs that it returns are filled at each run."""
        return kernel._call(self._handle, args, named)

    def launch(
        self,
        kernel: NativeKernel,
        /,
        *args: object,
        threads: Shape | None = None,
        groups: Shape | None = None,
        group: Shape | None = None,
    ) -> None:
        """Records a launch of a native kernel."""
        kernel._launch(self._handle, args, threads, groups, group)


class Queue:
    """Runs its work in order. Work on two queues is ordered wherever it shares an array."""

    __module__ = "tinplate"

    def __init__(self, device: DeviceLike = None) -> None:
        self._handle = _core.queue_new(handle_of(device))

    def submit(self, commands: Commands) -> Event:
        return Event(_core.submit(self._handle, commands._handle))

    def mark(self) -> Event:
        """An event for the point that its submitted work has reached."""
        return Event(_core.queue_mark(self._handle))

    def wait(self) -> None:
        _core.queue_wait(self._handle)


class Timer:
    """Times the array work and kernel calls of a `with` block, on the device's own clock.

    What is pending before the block runs first, untimed. What the block leaves pending is timed.
    """

    __module__ = "tinplate"
    seconds: float

    def __init__(self, device: DeviceLike = None) -> None:
        self._device = handle_of(device)
        self._queue = _core.device_queue(self._device)

    def __enter__(self) -> Self:
        _core.synchronize(self._device)
        self._start = _core.queue_mark(self._queue)
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if kind is None:
            _core.eval_pending(self._device)
            self.seconds = _core.event_seconds(self._start, _core.queue_mark(self._queue))
