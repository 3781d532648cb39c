"""Makes a function on traced tensors an operation, which also runs eagerly and which a kernel can replace.

While tracing, an operation is simply called. Otherwise it is traced, compiled and cached for its arguments'
shapes, so one that is composed of many primitives is fused like any other graph.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from kernlet.backends.contract import Backend
from kernlet.engine import nans
from kernlet.engine.arguments import Parameters
from kernlet.engine.compiled import Compiled, choose_backend, compile_function, placed
from kernlet.engine.context import CONTEXT, Context, changed, resolve_device
from kernlet.engine.kernels import call_kernel, expected_results, trace_kernel
from kernlet.engine.operators import OPERATIONS
from kernlet.engine.profiling import recorded
from kernlet.engine.shortcuts import EAGER_OPS, Key, is_enough, shortcut_key, shortcut_to
from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.trees import ARRAYS, arrays_in, map_arrays, signature, with_arrays
from kernlet.support.errors import DataDependentError, InputError
from kernlet.support.settings import SETTINGS

Function = TypeVar("Function", bound=Callable[..., Any])

# The others never share an argument's elements, which may be a NumPy array's and change.
_VIEWS = ("reshape", "expand_dims", "squeeze")


def operation(function: Function) -> Function:
    """Parameters annotated as tensors or operands also take NumPy arrays, lists and numbers."""
    return _registered(function, function.__name__, is_fused=True)


def unfused_operation(function: Function) -> Function:
    """One whose body runs as it stands in eager code too, as it only makes tensors or calls operations."""
    return _registered(function, function.__name__, is_fused=False)


def internal_operation(function: Function) -> Function:
    """One that is not in `kernlet` or `kernlet.nn`, and so cannot be given a kernel."""
    return _registered(function, f"{function.__module__.split('.')[1]}.{function.__name__}", is_fused=True)


def _registered(function: Function, name: str, *, is_fused: bool) -> Function:
    OPERATIONS[name] = wrapper = _Operation(function, name, is_fused).wrapper()
    return cast(Function, wrapper)


class _Operation:
    def __init__(self, function: Callable[..., Any], name: str, is_fused: bool) -> None:
        self.function, self.name, self.is_fused = function, name, is_fused

    @functools.cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.function)

    def wrapper(self) -> Callable[..., Any]:
        @functools.wraps(self.function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            context = CONTEXT.get()
            if context.trace is not None:
                return self.trace(context, *self.parameters.convert(arguments, keywords, tracing=True))
            is_plain = not (keywords or context.recorders or context.suspended or SETTINGS.check_nans)
            key = shortcut_key(self, arguments) if is_plain else None
            if (shortcut := EAGER_OPS.shortcut(key)) is not None:
                return shortcut(arguments)
            return self.run(context, key, arguments, keywords)

        return call

    def run(
        self, context: Context, quick_key: Key | None, given: Sequence[Any], keywords: dict[str, Any]
    ) -> Any:
        arguments, keywords = self.parameters.convert(given, keywords, tracing=False)
        arrays: list[Any] = []
        parts = [signature(item, arrays) for item in (*arguments, *keywords.items())]
        backend = resolve_device(keywords["device"]) if keywords.get("device") else choose_backend(arrays)
        has_kernel = self.name in backend.kernels and self.name not in context.suspended
        if not (has_kernel or self.is_fused):
            with changed(device=backend):
                return self.call_with(map_arrays(asarray, arrays), arguments, keywords)

        inputs = [placed(x, backend) for x in arrays]
        key: Key = (self, context.suspended, backend, *parts)
        run: Callable[[], Any]
        if has_kernel:
            compiled, run = None, self.kernel_call(key, backend, inputs, arguments, keywords)
        else:
            if quick_key and is_enough(quick_key, given, arguments):
                key = quick_key
            compiled, used = self.compile(key, backend, inputs, arguments, keywords)
            run = functools.partial(compiled, used)
            if key is quick_key and len(used) == sum(isinstance(x, ARRAYS) for x in arguments):
                compiled.shortcut = shortcut_to(self.name, compiled, arguments)
        result = recorded(self.name, backend, compiled, inputs, run)
        if SETTINGS.check_nans:
            nans.check(self.name, "", inputs, arrays_in(result))
        return result

    def call_with(self, inputs: Sequence[Any], arguments: list[Any], keywords: dict[str, Any]) -> Any:
        arguments, keywords = with_arrays((arguments, keywords), inputs)
        return self.function(*arguments, **keywords)

    def kernel_call(
        self,
        key: Hashable,
        backend: Backend,
        inputs: list[Tensor],
        arguments: list[Any],
        keywords: dict[str, Any],
    ) -> Callable[[], Any]:
        try:
            hash(key)
        except TypeError as problem:
            raise self.unhashable(problem) from None
        expected = expected_results(key, lambda *xs: self.call_with(xs, arguments, keywords), inputs)
        given = with_arrays((arguments, keywords), inputs)
        return functools.partial(call_kernel, self.name, backend, given, expected)

    def unhashable(self, problem: TypeError) -> InputError:
        return InputError(f"{self.name} cannot take one of its arguments: {problem}.")

    def compile(
        self,
        key: Hashable,
        backend: Backend,
        inputs: list[Tensor],
        arguments: list[Any],
        keywords: dict[str, Any],
    ) -> tuple[Compiled, list[Tensor]]:
        """With the tensors to call it on."""
        try:
            if compiled := EAGER_OPS.find(key):
                return compiled, inputs
        except TypeError as problem:
            raise self.unhashable(problem) from None
        specs = [(x.shape, x.dtype) for x in inputs]
        shares = self.name in _VIEWS and not keywords.get("copy")

        def build() -> Compiled:
            return compile_function(
                lambda *xs: self.call_with(xs, arguments, keywords),
                specs,
                backend,
                is_eager=True,
                shares_inputs=shares,
            )

        try:
            return EAGER_OPS.add(key, build), inputs
        except DataDependentError:
            # The result's shape follows the values, so this is a host step, on the values as constants.
            body = functools.partial(self.call_with, inputs, arguments, keywords)
            return compile_function(body, [], backend, is_eager=True), []

    def trace(self, context: Context, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        state = context.trace
        assert state is not None
        backend = state.backend
        has_kernel = backend and self.name in backend.kernels and self.name not in context.suspended
        if state.check_nans or has_kernel:
            inputs = [asarray(x) for x in arrays_in((arguments, keywords))]
            arguments, keywords = with_arrays((arguments, keywords), inputs)
            varies = not all(x.node.static for x in inputs)
            if varies and state.check_nans:
                with changed(trace=replace(state, check_nans=False)):
                    return nans.trace_check(self.name, inputs, self.trace(CONTEXT.get(), arguments, keywords))
            if varies and backend:
                return trace_kernel(self.name, self.function, backend, arguments, keywords)
        result = self.function(*arguments, **keywords)
        # A result is never an argument itself, which assigning into it would change.
        return Tensor(result.node) if isinstance(result, Tensor) else result
