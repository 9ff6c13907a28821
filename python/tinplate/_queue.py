"""Queues, command lists, events, and timing on the device."""

import contextlib
import math
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from . import _core
from ._arguments import Shape
from ._device import DeviceLike, handle_of
from ._kernel import Kernel, argument
from ._native import NativeKernel, native_argument

if TYPE_CHECKING:
    from concurrent.futures import Executor


def time_limit(timeout: float | None) -> float:
    return math.inf if timeout is None else timeout


class Event:
    """Work that has been submitted to a queue."""

    __module__ = "tinplate"

    def __init__(self, handle: object, queue: "Queue") -> None:
        self._handle = handle
        self._queue = queue

    def wait(self, timeout: float | None = None) -> None:
        """Waits for the work to end, or raises TimeoutError after `timeout` seconds."""
        _core.event_wait(self._handle, time_limit(timeout))

    def poll(self) -> bool:
        """Whether the work has ended."""
        return _core.event_poll(self._handle)

    def notify(self, callback: Callable[["Event"], object]) -> None:
        """Has `callback(event)` called on another thread, once the work has ended or failed.

        A queue's callbacks run one at a time, in the order given, and all before Python exits.
        """
        if not callable(callback):
            raise TypeError(f"a callback must be callable, not {type(callback)}")
        self._queue._caller.submit(self._call_back, callback)

    def seconds(self, until: "Event | None" = None) -> float:
        """Waits, then gives the device's time from this work's start to its end, or another's."""
        return _core.event_seconds(self._handle, (until or self)._handle)

    def _call_back(self, callback: Callable[["Event"], object]) -> None:
        with contextlib.suppress(Exception):  # the callback's own wait raises it again
            self.wait()
        try:
            callback(self)
        except Exception:
            sys.excepthook(*sys.exc_info())


class Commands:
    """A batch of launches that is recorded once, and can be submitted any number of times."""

    __module__ = "tinplate"

    def __init__(self, device: DeviceLike = None) -> None:
        self._handle = _core.commands_new(handle_of(device))
        self._recording = threading.Lock()
        self._converters: list[Callable[[object], object]] = []

    def __len__(self) -> int:
        return len(self._converters)

    def call(self, kernel: Kernel, /, *args: object, **named: object) -> Any:
        """Records a call of a tile kernel. The outputs that it returns are filled at each run."""
        with self._recording:
            outputs = kernel._call(self._handle, args, named)
            self._converters.append(argument)
        return outputs

    def launch(
        self,
        kernel: NativeKernel,
        /,
        *args: object,
        threads: Shape | None = None,
        groups: Shape | None = None,
        group: Shape | None = None,
        **named: object,
    ) -> None:
        """Records a launch of a native kernel."""
        with self._recording:
            kernel._launch(self._handle, args, named, threads, groups, group)
            self._converters.append(native_argument)

    def update(self, index: int, /, *args: object, **named: object) -> None:
        """Changes some arguments of the launch at `index`, for later submissions.

        Arguments that are left out, or are None, stay as they are.
        """
        if not -len(self) <= index < len(self):
            raise IndexError(f"a list of {len(self)} commands has none numbered {index}")
        index %= len(self)
        values = [self._converters[index](value) for value in (*args, *named.values())]
        _core.commands_update(self._handle, index, values, list(named))


class Queue:
    """Runs its work in order. Work on two queues is ordered wherever it shares an array.

    Given `native`, a CUstream or a cl_command_queue that outlasts it, it submits to that.
    """

    __module__ = "tinplate"

    def __init__(self, device: DeviceLike = None, *, native: int | None = None) -> None:
        there = handle_of(device)
        self._handle = (
            _core.queue_new(there) if native is None else _core.queue_from_native(there, native)
        )

    @property
    def native(self) -> int:
        """The driver's handle: a CUstream, a cl_command_queue or an id<MTLCommandQueue>."""
        return _core.queue_native(self._handle)

    @cached_property
    def _caller(self) -> "Executor":
        from concurrent.futures import ThreadPoolExecutor  # it would slow every program's start

        return ThreadPoolExecutor(1, "tinplate callbacks")

    def submit(self, commands: Commands) -> Event:
        """Starts a batch, which can then be changed at once without affecting this run."""
        return Event(_core.submit(self._handle, commands._handle), self)

    def mark(self) -> Event:
        """An event for the point that its submitted work has reached."""
        return Event(_core.queue_mark(self._handle), self)

    def wait(self, timeout: float | None = None) -> None:
        """Waits for its submitted work, or raises TimeoutError after `timeout` seconds."""
        if timeout is None:
            _core.queue_wait(self._handle)
        else:
            self.mark().wait(timeout)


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
