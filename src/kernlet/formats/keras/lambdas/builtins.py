"""The builtins, and the methods of lists, tuples, dicts and text, that a Lambda may call."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeAlias

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.lambdas.limits import too_much
from kernlet.formats.keras.lambdas.machine import Machine, expect, make_slice
from kernlet.formats.keras.lambdas.values import ARRAYS, bounded, data, fill, kind_of, number, plain, text_of
from kernlet.support.errors import UnsupportedError

Table: TypeAlias = dict[str, Callable[..., Any]]

LONGEST_NUMBER = 100  # in characters
TYPES = {kind.__name__: kind for kind in (bool, dict, float, int, list, slice, str, tuple)}
ERRORS = ("AssertionError", "Exception", "NotImplementedError", "RuntimeError", "TypeError", "ValueError")


@dataclass(frozen=True, eq=False, repr=False)
class Builtin:
    name: str
    compute: Callable[..., Any]  # which takes the Machine first


def _listed(machine: Machine, values: Any) -> list[Any]:
    if isinstance(values, Tensor):
        raise UnsupportedError("gives a tensor to sum, min, max, any or all, which may not be Python's own")
    return machine.items(values)


def _sum(machine: Machine, values: Any, start: Any = 0) -> Any:
    return reduce(partial(machine.operate, "add"), _listed(machine, values), start)


def _extreme(comparison: str, machine: Machine, *values: Any) -> Any:
    best, *others = _listed(machine, values[0]) if len(values) == 1 else values
    for other in others:
        best = other if machine.truth(machine.operate(comparison, other, best)) else best
    return best


def _convert(kind: type, machine: Machine, value: Any = 0) -> Any:
    value = plain(machine, value)
    if isinstance(value, str | bytes) and len(value) > LONGEST_NUMBER:
        raise too_much(f"a number of more than {LONGEST_NUMBER} digits")
    return (
        value if kind is int and isinstance(value, int) and type(value) is not bool else bounded(kind(value))
    )


def _round(machine: Machine, value: Any, digits: Any = None) -> Any:
    value, digits = data(machine, (value, digits))
    if digits is not None and abs(digits) > LONGEST_NUMBER:
        raise too_much(f"a number of more than {LONGEST_NUMBER} digits")
    return bounded(round(value, digits))


def _isinstance(machine: Machine, value: Any, kinds: Any) -> bool:
    names = [expect(Builtin, kind).name for kind in machine.items(kinds if type(kinds) is tuple else [kinds])]
    return isinstance(number(value), tuple(TYPES[name] for name in names))


def _zip(machine: Machine, *values: Any) -> Iterable[tuple[Any, ...]]:
    return iter(list(zip(*map(machine.items, values), strict=False)))


def _dict(machine: Machine, pairs: Any = (), /, **keywords: Any) -> dict[Any, Any]:
    listed = machine.items(list(pairs.items()) if type(pairs) is dict else pairs)
    found = (machine.unpack(pair, 2, None) for pair in listed)
    return {machine.key(key): value for key, value in found} | keywords


def _error(name: str, machine: Machine, *arguments: Any) -> str:
    """It can only be raised, so its message stands for it."""
    return f"{name}: {arguments[0]:.200}" if arguments and type(arguments[0]) is str else name


_FUNCTIONS: Table = {
    **{name: partial(_error, name) for name in ERRORS},
    "abs": lambda machine, value: machine.operate("abs", value),
    "all": lambda machine, values: all(map(machine.truth, _listed(machine, values))),
    "any": lambda machine, values: any(map(machine.truth, _listed(machine, values))),
    "bool": lambda machine, value=False: machine.truth(value),
    "dict": _dict,
    "divmod": lambda machine, a, b: (machine.operate("floordiv", a, b), machine.operate("mod", a, b)),
    "enumerate": lambda machine, values, start=0: enumerate(machine.items(values), number(start)),
    "float": partial(_convert, float),
    "int": partial(_convert, int),
    "isinstance": _isinstance,
    "len": lambda machine, value: value.shape[0] if isinstance(value, ARRAYS) else len(value),
    "list": lambda machine, values=(): machine.items(values),
    "map": lambda machine, function, *values: iter(
        [machine.call(function, items, {}) for items in _zip(machine, *values)]
    ),
    "max": partial(_extreme, "gt"),
    "min": partial(_extreme, "lt"),
    "pow": lambda machine, base, exponent: machine.operate("pow", base, exponent),
    "print": lambda machine, *values, **options: None,
    **dict.fromkeys(("range", "xrange"), lambda machine, *ends: range(*map(number, ends))),
    "repr": lambda machine, value: text_of(machine, value, repr),
    "reversed": lambda machine, values: reversed(machine.items(values)),
    "round": _round,
    "slice": lambda machine, *ends: make_slice(*ends),
    "sorted": lambda machine, values, reverse=False: sorted(
        data(machine, machine.items(values)), reverse=machine.truth(reverse)
    ),
    "str": lambda machine, value="": text_of(machine, value),
    "sum": _sum,
    "tuple": lambda machine, values=(): tuple(machine.items(values)),
    "zip": _zip,
}
BUILTINS = {name: Builtin(name, compute) for name, compute in _FUNCTIONS.items()}


def _round_in_python_2(machine: Machine, value: Any) -> float:
    """It gives a float, and rounds halves away from zero."""
    whole, part = divmod(abs(value := float(data(machine, value))), 1)
    return float(whole + (part >= 0.5)) * (-1 if value < 0 else 1)


def _as_list(name: str, machine: Machine, /, *arguments: Any) -> list[Any]:
    return machine.items(_FUNCTIONS[name](machine, *arguments))


PYTHON_2_BUILTINS = {
    **BUILTINS,
    **{name: Builtin(name, partial(_as_list, name)) for name in ("map", "range", "zip")},
    "round": Builtin("round", _round_in_python_2),
}


def _on_data(method: Callable[..., Any]) -> Callable[..., Any]:
    """For a method that changes nothing, and whose result is no larger than its operands."""
    return lambda machine, *operands: method(*data(machine, operands))


def _join(machine: Machine, separator: str, parts: Any) -> str:
    listed = [expect(str, part) for part in machine.items(parts)]
    machine.spend(sum(len(separator) + len(part) for part in listed))
    return separator.join(listed)


def _pairs(machine: Machine, mapping: dict[Any, Any]) -> list[tuple[Any, Any]]:
    return [(key, mapping[key]) for key in machine.items(mapping)]


def _reverse(machine: Machine, items: list[Any]) -> None:
    machine.spend(len(items))
    items.reverse()


# Each takes the Machine, and then the value whose method it is.
_LIST: Table = {
    "append": lambda machine, items, item: items.append(item),
    "copy": lambda machine, items: machine.items(items),
    "count": _on_data(operator.countOf),
    "extend": lambda machine, items, more: items.extend(machine.items(more)),
    "index": _on_data(list.index),
    "insert": lambda machine, items, index, item: items.insert(number(index), item),
    "pop": lambda machine, items, index=-1: items.pop(number(index)),
    "reverse": _reverse,
}
_TUPLE: Table = {"count": _on_data(operator.countOf), "index": _on_data(tuple.index)}
_DICT: Table = {
    "get": lambda machine, mapping, key, default=None: mapping.get(machine.key(key), default),
    "items": _pairs,
    "keys": lambda machine, mapping: machine.items(mapping),
    "values": lambda machine, mapping: [value for _, value in _pairs(machine, mapping)],
}
_TEXT: Table = {
    "endswith": _on_data(str.endswith),
    "format": lambda machine, template, *values: fill(machine, template, r"\{\}", values),
    "join": _join,
    "lower": _on_data(str.lower),
    "split": _on_data(str.split),
    "startswith": _on_data(str.startswith),
    "upper": _on_data(str.upper),
}
METHODS: dict[type, Table] = {list: _LIST, tuple: _TUPLE, dict: _DICT, str: _TEXT}


def method_of(value: Any, name: str) -> Builtin | None:
    if (method := METHODS.get(type(value), {}).get(name)) is None:
        return None
    return Builtin(f"{kind_of(value)}.{name}", lambda machine, *given: method(machine, value, *given))
