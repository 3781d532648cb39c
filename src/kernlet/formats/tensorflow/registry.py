"""The table of graph ops. Each is one function, whose signature says what it understands.

Its positional parameters are the node's inputs, as Tensors. Its keyword-only parameters are the node's
attributes, under TensorFlow's names: numbers, bools, strings, lists of those, NumPy dtypes (as the format's
Dialect holds them), and shapes (tuples with None, or None for an unknown
rank). An attribute that is absent takes the parameter's default. Any other attribute is refused, unless it is
declared harmless. A `Literal` annotation limits an attribute's values.

An op reads an input that is a shape, an axis or a count with `integers`, and any other value that it needs
with `known`. One whose result's length depends on the data gives `at_most` some rows. Where a value or an
extent is needed that only the data can tell, the op and all that follows it run on the host.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Outputs: TypeAlias = Sequence[str] | Callable[[Mapping[str, Any]], Sequence[str]]


@dataclass(frozen=True)
class Definition:
    function: Callable[..., Any]
    attributes: dict[str, inspect.Parameter]
    outputs: Outputs
    ignores: Collection[str]


Table: TypeAlias = MutableMapping[str, Definition]

OPS: Table = {}  # with TensorFlow's meanings


def op(
    *names: str, outputs: Outputs = (), ignores: Collection[str] = (), table: Table = OPS
) -> Callable[[Function], Function]:
    """Register a function, which returns a Tensor or a list of them, as the meaning of these ops.

    `outputs` gives TensorFlow's names for the results, where it has several; a function's body uses them.
    If some are lists, it is a function of the attributes, which gives each name once for each item.
    `ignores` lists attributes that cannot change the result. Those that only repeat the types or the number
    of the inputs (`T`, `Tidx`, `N` and their like), and those that start with an underscore, need no mention.
    """

    def register(function: Function) -> Function:
        parameters = inspect.signature(function).parameters.values()
        attributes = {item.name: item for item in parameters if item.kind is item.KEYWORD_ONLY}
        table.update(dict.fromkeys(names, Definition(function, attributes, outputs, ignores)))
        return function

    return register
