"""grad, vmap and their kin, over trees of arrays.

The library keeps the tapes and does the work. This takes the arguments apart, calls the user's
function between a tape's opening and its closing, and puts the results together again.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import update_wrapper, wraps
from numbers import Number
from typing import Any

import numpy as np

from . import _core
from ._array import Array
from ._convert import asarray
from ._scalar import Scalar
from ._trees import Structure, flatten, unflatten

Function = Callable[..., Any]

# The ways in which to walk a tape.
_PULL_AGAIN, _PULL, _PUSH = 0, -1, 1


def _check_numeric(leaves: list[Any], what: str) -> None:
    for leaf in leaves:
        if not isinstance(leaf, Array | np.ndarray | np.generic | Number):
            raise TypeError(
                f"{what} must be arrays or numbers, in lists, tuples and dicts, not {type(leaf)}"
            )


def _as_arrays(leaves: list[Any], what: str, beside: Sequence[Any] = ()) -> list[Array]:
    """Numbers become scalars. They and NumPy's arrays go to the device of the first array."""
    if all(isinstance(leaf, Array) for leaf in leaves):
        return leaves
    device = next((x.device for x in (*leaves, *beside) if isinstance(x, Array)), None)
    _check_numeric(leaves, what)
    arrays = [x if isinstance(x, Array) else asarray(x, device=device) for x in leaves]
    pairs = zip(arrays, leaves, strict=True)
    return [x if isinstance(leaf, Array | np.ndarray) else x[()] for x, leaf in pairs]


def _like(arrays: list[Array], models: list[Array]) -> list[Array]:
    """The arrays, as scalars where the models are."""
    pairs = zip(arrays, models, strict=True)
    return [x[()] if isinstance(model, Scalar) else x for x, model in pairs]


def _leaves_like(tree: Any, structure: Structure, what: str, models: list[Array]) -> list[Array]:
    """The leaves of a tree that must have a given structure. Dicts may be in another order."""
    leaves = list(_matched(tree, unflatten(structure, models), what))
    return _as_arrays(leaves, what, models)


def _matched(tree: Any, model: Any, what: str, prefix: bool = False) -> Iterator[Any]:
    """What a tree has at each of a model's leaves. In a prefix, a leaf stands for a branch."""
    if prefix and not isinstance(tree, dict | list | tuple):
        yield from [tree] * len(flatten(model)[0])
    elif isinstance(model, dict) and isinstance(tree, dict) and tree.keys() == model.keys():
        for key, member in model.items():
            yield from _matched(tree[key], member, what, prefix)
    elif isinstance(model, list | tuple) and isinstance(tree, list | tuple):
        if len(tree) != len(model):
            raise ValueError(f"{what} has {len(tree)} members where {len(model)} are needed")
        for own, member in zip(tree, model, strict=True):
            yield from _matched(own, member, what, prefix)
    elif isinstance(model, dict | list | tuple) or isinstance(tree, dict | list | tuple):
        raise ValueError(f"{what} has {_outline(tree)} where {_outline(model)} is needed")
    elif model is not None:
        yield tree


def _outline(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"a dict with the keys {list(tree)}"
    return f"a {type(tree).__name__}" if isinstance(tree, list | tuple) else "one leaf"


@contextmanager
def _closing(tape: object) -> Iterator[None]:
    try:
        yield
    finally:
        _core.abandon(tape)


@contextmanager
def _writing_back(leaves: list[Any], arrays: list[Array]) -> Iterator[None]:
    """Repeats, on those of the leaves that are NumPy's, any writes to the arrays made of them."""
    pairs = [(h, x) for h, x in zip(leaves, arrays, strict=True) if isinstance(h, np.ndarray)]
    try:
        yield
    finally:
        for host, x in pairs:
            if not _core.version_of(x):
                continue
            if any(own is not x and np.shares_memory(host, other) for other, own in pairs):
                raise ValueError("the function writes to memory that two arguments share")
            host[...] = x


# Derivatives


class _Taped:
    """One call of a function on a tape of gradients."""

    def __init__(
        self, name: str, f: Function, primals: tuple[Any, ...], has_aux: bool, is_scalar: bool
    ) -> None:
        leaves, self.input_structure = flatten(primals)
        self.inputs = _as_arrays(leaves, f"what {name} differentiates")
        self.tape, copies = _core.open_gradient(self.inputs)
        with _writing_back(leaves, self.inputs), _closing(self.tape):
            self.value = f(*unflatten(self.input_structure, _like(copies, self.inputs)))
            del copies
            if has_aux:
                if not isinstance(self.value, tuple | list) or len(self.value) != 2:
                    raise TypeError("with has_aux, the function must give a pair: (value, aux)")
                self.value, self.aux = self.value
            leaves, self.output_structure = flatten(self.value)
            if is_scalar and self.output_structure is not None:
                raise TypeError(
                    f"{name} needs a function that gives one real number, but it gave "
                    f"{type(self.value)}; pass has_aux=True to get more from it"
                )
            leaves = [float(x) if is_scalar and type(x) is int else x for x in leaves]
            self.outputs = _as_arrays(leaves, "the function's results", self.inputs)
            _core.close_gradient(self.tape, self.outputs, is_scalar)
        self.value = unflatten(self.output_structure, self.outputs)

    def pull_back(self, cotangents: list[Array], way: int) -> Any:
        results = _core.walk_tape(self.tape, cotangents, way)
        return unflatten(self.input_structure, _like(results, self.inputs))


def value_and_grad(
    fun: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function:
    """A function that gives `fun`'s value and its gradient. See `grad`."""
    is_one = not isinstance(argnums, Sequence)
    numbers = [operator.index(n) for n in ([argnums] if is_one else argnums)]  # type: ignore[union-attr, arg-type]

    @wraps(fun)
    def differentiated(*args: Any, **options: Any) -> tuple[Any, Any]:
        if not all(-len(args) <= n < len(args) for n in numbers):
            raise TypeError(
                f"argnums is {argnums}, but the call has {len(args)} positional arguments; "
                "those that are passed by name cannot be differentiated"
            )
        if len({n % len(args) for n in numbers}) < len(numbers):
            raise ValueError(f"argnums, {argnums}, names an argument twice")

        def of_chosen(*chosen: Any) -> Any:
            every = list(args)
            for n, argument in zip(numbers, chosen, strict=True):
                every[n] = argument
            return fun(*every, **options)

        call = _Taped("grad", of_chosen, tuple(args[n] for n in numbers), has_aux, True)
        one = _core.full(call.value.device._handle, call.value._code, (), 1)
        gradients = call.pull_back([one], _PULL)
        value = (call.value, call.aux) if has_aux else call.value
        return value, gradients[0] if is_one else gradients

    return differentiated


def grad(fun: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of `fun`, whose result must be one real number.

    It is with respect to the positional arguments that `argnums` names, as they were on entry.
    Each is an array or a number, or nested lists, tuples and dicts of those. With `has_aux`,
    `fun` gives `(value, aux)`, and the new function gives `(gradient, aux)`.
    """
    both = value_and_grad(fun, argnums, has_aux)

    @wraps(fun)
    def gradient(*args: Any, **options: Any) -> Any:
        value, gradients = both(*args, **options)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun`'s result, and a function from a cotangent like that to a tuple, one for each primal.

    With `has_aux`, `fun` gives `(result, aux)`, and `aux` comes third.
    """
    call = _Taped("vjp", fun, primals, has_aux, False)

    def pull_back(cotangent: Any) -> Any:
        leaves = _leaves_like(cotangent, call.output_structure, "the cotangent", call.outputs)
        return call.pull_back(leaves, _PULL_AGAIN)

    return (call.value, pull_back, call.aux) if has_aux else (call.value, pull_back)


def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)`, and its derivative along `tangents`, which are like the primals.

    With `has_aux`, `fun` gives `(result, aux)`, and `aux` comes third.
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes its primals and its tangents as tuples or lists")
    leaves, structure = flatten(tuple(primals))
    # They are copied first, since the function may write to them.
    given = [x.copy() for x in _leaves_like(tangents, structure, "the tangents", leaves)]
    call = _Taped("jvp", fun, tuple(primals), has_aux, False)
    results = _like(_core.walk_tape(call.tape, given, _PUSH), call.outputs)
    tangent = unflatten(call.output_structure, results)
    return (call.value, tangent, call.aux) if has_aux else (call.value, tangent)


def stop_gradient(x: Any) -> Any:
    """A copy of an array, or of a tree of them, that counts as a constant."""
    leaves, structure = flatten(x)
    _check_numeric(leaves, "what stop_gradient takes")
    stopped = [_core.stop_gradient(leaf) if isinstance(leaf, Array) else leaf for leaf in leaves]
    return unflatten(structure, stopped)


class custom_vjp:
    """A function whose derivative is given by `defvjp`.

    The arguments that `nondiff_argnums` names have no derivative, and may be anything.
    """

    def __init__(self, fun: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        update_wrapper(self, fun)
        self._fun, self._fixed = fun, sorted(nondiff_argnums)
        self._rules: tuple[Function, Function] | None = None

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """`fwd(*args)` gives `(result, kept)`, and `bwd(kept, cotangent)` a tuple of cotangents.

        That has one, or None, for each argument. Those that are `nondiff_argnums` are left out of
        it, and are passed to `bwd` first.
        """
        self._rules = fwd, bwd

    def __call__(self, *args: Any, **options: Any) -> Any:
        """Calls the function; or under a derivative, `fwd`."""
        if options:
            import inspect

            bound = inspect.signature(self._fun).bind(*args, **options)
            bound.apply_defaults()
            args, options = bound.args, bound.kwargs
        moving = tuple(x for i, x in enumerate(args) if i not in self._fixed)
        leaves, structure = flatten(moving)
        if _core.in_transform():
            _check_numeric(leaves, "custom_vjp's arguments, but for nondiff_argnums,")
        if not any(map(_core.has_gradient, leaves)):
            return self._fun(*args, **options)
        if self._rules is None:
            raise TypeError(f"custom_vjp: {self._fun!r} has no derivative until defvjp is called")
        fwd, bwd = self._rules
        inputs = [leaf for leaf in leaves if isinstance(leaf, Array)]
        tape, copies = _core.open_custom(inputs)
        made = iter(_like(copies, inputs))
        hidden = [next(made) if isinstance(leaf, Array) else leaf for leaf in leaves]
        rest = iter(unflatten(structure, hidden))
        pair = fwd(*[x if i in self._fixed else next(rest) for i, x in enumerate(args)], **options)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("custom_vjp: fwd must give a pair: (result, what bwd needs)")
        results, output_structure = flatten(pair[0])
        outputs = _as_arrays(results, "the results of fwd", inputs)
        fixed, kept = [args[i] for i in self._fixed], pair[1]
        # The tape keeps `backward`, which must not keep the arrays that the tape follows.
        model = unflatten(structure, [isinstance(leaf, Array) for leaf in leaves])

        def backward(cotangents: list[Array]) -> list[Array | None]:
            given = bwd(*fixed, kept, unflatten(output_structure, _like(cotangents, outputs)))
            if not isinstance(given, tuple | list):
                raise TypeError("custom_vjp: bwd must give a tuple, with a cotangent an argument")
            pairs = zip(
                _matched(given, model, "bwd's result", True), flatten(model)[0], strict=True
            )
            return [
                None if g is None else _as_arrays([g], "bwd's results", outputs)[0]
                for g, is_array in pairs
                if is_array
            ]

        attached = _core.close_custom(tape, backward, inputs, outputs)
        return unflatten(output_structure, _like(attached, outputs))


# Batches


def _with_batch_first(x: Array, axis: int) -> Array:
    if not -x.ndim <= operator.index(axis) < x.ndim:
        raise ValueError(f"vmap cannot map over axis {axis} of an array of shape {x.shape}")
    return _core.moveaxis(x, (axis,), (0,)) if axis else x


def _with_batch_at(x: Array, axis: int | None, is_batched: bool) -> Array:
    if axis is None:
        if is_batched:
            raise ValueError("out_axes is None for a result that depends on the mapped arrays")
        return x[0]
    if not -x.ndim <= operator.index(axis) < x.ndim:
        raise ValueError(f"out_axes is {axis} for an example's result of shape {x.shape[1:]}")
    return _core.moveaxis(x, (0,), (axis,)) if axis else x


def _by_loop(
    call: Function, inputs: list[Array], first: list[Array], structure: Structure
) -> list[Array]:
    """The stacked results, from those of the first example and a call for each of the others."""
    each = [first]
    for at in range(1, len(inputs[0])):
        outputs, own_structure = call([x[at] for x in inputs])
        if own_structure != structure:
            raise ValueError("vmap needs results of one structure from all of the examples")
        for model, x in zip(first, outputs, strict=True):
            if x.shape != model.shape:
                raise ValueError(
                    f"vmap needs results of one shape, but example 0 gave {model.shape} and "
                    f"example {at} gave {x.shape}"
                )
        each.append([_core.copy(x) for x in outputs])
    return [_core.stack(column, 0) for column in zip(*each, strict=True)]


def vmap(fun: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """A function that applies `fun` to each example along an axis, and stacks the results.

    `in_axes` is that axis, or None for an argument that all examples share. It is one for all
    positional arguments, or nested as they are. Keyword arguments are mapped along their first
    axis. `out_axes` says in the same way where each result has the axis.
    """

    @wraps(fun)
    def mapped(*args: Any, **options: Any) -> Any:
        leaves, structure = flatten((args, options))
        axes = list(_matched((in_axes, 0), (args, options), "in_axes", prefix=True))
        places = [i for i, axis in enumerate(axes) if axis is not None]
        given = [leaves[i] for i in places]
        arrays = _as_arrays(given, "what vmap maps over", leaves)
        inputs = [_with_batch_first(x, axes[i]) for x, i in zip(arrays, places, strict=True)]

        def call(examples: list[Array]) -> tuple[list[Array], Structure]:
            every = list(leaves)
            for i, x in zip(places, examples, strict=True):
                every[i] = x if x.ndim else x[()]
            own_args, own_options = unflatten(structure, every)
            results, output_structure = flatten(fun(*own_args, **own_options))
            return _as_arrays(results, "the function's results", inputs), output_structure

        tape, firsts = _core.open_batch(inputs)
        with _writing_back(given, arrays):
            with _closing(tape):
                outputs, output_structure = call(firsts)
                are_batched = [_core.is_on_tape(tape, x) for x in outputs]
                results, needs_loop = _core.close_batch(tape, outputs)
            del tape, firsts, outputs
            if needs_loop and len(inputs[0]):
                results = _by_loop(call, inputs, [x[0] for x in results], output_structure)
        axes = list(_matched(out_axes, unflatten(output_structure, results), "out_axes", True))
        if needs_loop:
            pairs = zip(results, axes, strict=True)
            are_batched = [axis is None and bool((x != x[:1]).any()) for x, axis in pairs]
        return unflatten(output_structure, map(_with_batch_at, results, axes, are_batched))

    return mapped
