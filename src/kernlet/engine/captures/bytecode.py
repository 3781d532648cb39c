"""The names that a function's code reads, each with the attributes and constant keys that follow it.

Bytecode differs between Python's versions. Whatever is not recognised here counts as a plain read.
"""

import dis
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from types import CodeType
from typing import Any, NamedTuple

# Methods that put something into their object, and functions that only show or skip something.
_ADDERS = {"add", "append", "appendleft", "extend", "insert", "put", "setdefault", "update", "write"}
_PRINTERS = {"print", "pprint", "debug", "info", "warn", "warning", "error", "flush", "next"}
_KINDS = {
    **dict.fromkeys(["LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"], "global"),
    **dict.fromkeys(["LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"], "local"),
    **dict.fromkeys(["LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW"], "local"),
    **dict.fromkeys(["LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"], "attribute"),
    **dict.fromkeys(["LOAD_CONST", "LOAD_SMALL_INT"], "constant"),
    **dict.fromkeys(["STORE_GLOBAL", "STORE_DEREF"], "store"),
    **dict.fromkeys(["CALL", "CALL_KW"], "call"),
    **dict.fromkeys(["EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL"], "filler"),
    "BINARY_SUBSCR": "item",
    "STORE_FAST": "store local",
    "STORE_ATTR": "store attribute",
    "STORE_SUBSCR": "store item",
    "POP_TOP": "discard",
    "IMPORT_NAME": "import",
    "SWAP": "swap",
}
_ENDS = {"store", "store local", "store attribute", "store item", "discard", "boundary"}


class Scope(Enum):
    GLOBAL = auto()
    LOCAL = auto()  # or enclosing
    MODULE = auto()  # which the function imports
    RESULT = auto()  # an attribute of something that it computed


class Item(NamedTuple):
    key: Any


@dataclass(frozen=True)
class Read:
    scope: Scope
    name: str
    path: tuple[str | Item, ...] = ()
    is_called_bare: bool = False  # with no arguments
    is_idle: bool = False  # it is only written to, as a counter or a log is
    target: str | None = None  # the name that its statement stores into, or "" if that only prints it
    passed: "tuple[Read, int] | None" = None  # to whom and in which place, if that is all the statement does

    @property
    def names(self) -> list[str]:
        return [self.name, *(step for step in self.path if isinstance(step, str))]


class Summary(NamedTuple):
    reads: list[Read]
    names: set[str]  # of globals and attributes
    strings: set[str]


class _Step(NamedTuple):
    kind: str
    value: Any
    growth: int  # of the stack


@functools.lru_cache(maxsize=1024)
def summarize(code: CodeType) -> Summary:
    """With the functions and comprehensions inside it."""
    reads = [read for run in _runs(code) for read in _reads(run)]
    constants = [item for it in code.co_consts for item in (it if isinstance(it, tuple) else [it])]
    names, strings = set(code.co_names), {item for item in constants if isinstance(item, str)}
    for inner in (summarize(item) for item in constants if isinstance(item, CodeType)):
        reads += inner.reads
        names |= inner.names
        strings |= inner.strings
    return Summary(reads, names, strings)


def _steps(code: CodeType) -> Iterator[_Step]:
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname, instruction.argval
        if instruction.is_jump_target:
            yield _Step("boundary", None, 0)
        if name.count("_FAST") == 2:  # two in one, since Python 3.13
            for part, variable in zip(name.split("_FAST"), value, strict=False):
                yield _Step("local", variable, 1) if "LOAD" in part else _Step("store local", variable, -1)
        elif instruction.opcode in (*dis.hasjrel, *dis.hasjabs) or name.startswith(("RESUME", "RETURN")):
            yield _Step("boundary", None, 1)
        else:
            kind = "item" if (name, instruction.argrepr) == ("BINARY_OP", "[]") else _KINDS.get(name, "other")
            yield _Step(kind, value, dis.stack_effect(instruction.opcode, instruction.arg))


def _runs(code: CodeType) -> Iterator[list[_Step]]:
    """Stretches without a jump. A simple statement is one."""
    run: list[_Step] = []
    for step in _steps(code):
        run.append(step)
        if step.kind in _ENDS:
            yield run
            run = []
    yield run


def _reads(run: Sequence[_Step]) -> list[Read]:
    steps = [step for step in run if step.kind != "filler"]
    chains = list(_chains(steps))
    reads = [read for _, _, read in chains]
    if not chains or sum(step.growth for step in run) != 0:
        return reads
    *_, before, last = [steps[0], *steps]
    first = 0 if chains[0][0] == 0 else None
    ending_at = {stop - len(steps): place for place, (_, stop, _) in enumerate(chains)}
    match last.kind:
        case "store local" if reads[0].name == last.value:  # `x += n` may reach the caller
            return reads
        case "store" | "store local":
            return [replace(read, target=last.value) for read in reads]
        case "store attribute":  # `a.b += c` has `a` first, and `a.b = c` has it last
            written = first if before.kind == "swap" else ending_at.get(-1)
            return _storing(reads, written, last.value)
        case "store item" if before.kind == "swap":
            return _storing(reads, first)
        case "store item" if before.kind in ("constant", "local", "global"):
            return _storing(reads, ending_at.get(-2))
        case "discard" if before.kind == "call" and first is not None:
            if reads[0].names[-1] in _PRINTERS:
                return [replace(read, is_idle=read is reads[0], target="") for read in reads]
            if reads[0].path and reads[0].path[-1] in _ADDERS:
                return _storing(reads, first, target=reads[0].names[-2])
            return _passing(steps[:-2], chains, before.value)
    return reads


def _passing(steps: Sequence[_Step], chains: Sequence[tuple[int, int, Read]], count: int) -> list[Read]:
    """For a call with `count` arguments, where `steps` load the function and then those."""
    inner = {place for start, stop, _ in chains for place in range(start + 1, stop)}
    starts = [place for place in range(len(steps)) if place not in inner]
    (_, _, callee), *arguments = chains
    if len(starts) != count + 1 or any(
        steps[at].kind not in ("local", "global", "constant") for at in starts
    ):
        return [read for _, _, read in chains]
    return [callee, *(replace(read, passed=(callee, starts.index(at) - 1)) for at, _, read in arguments)]


def _storing(reads: list[Read], written: int | None, *path: str, target: str | None = None) -> list[Read]:
    if written is None:
        return reads
    store = replace(reads[written], path=(*reads[written].path, *path), is_idle=True)
    target = target or store.names[-1]
    if store.scope is Scope.LOCAL and target == store.name:
        return [store if place == written else read for place, read in enumerate(reads)]  # it may be an alias
    return [store if place == written else replace(read, target=target) for place, read in enumerate(reads)]


def _chains(steps: Sequence[_Step]) -> Iterator[tuple[int, int, Read]]:
    """Each with where it starts and stops."""
    scopes = {"global": Scope.GLOBAL, "local": Scope.LOCAL, "attribute": Scope.RESULT, "import": Scope.MODULE}
    kinds, place = [*(step.kind for step in steps), "boundary"], 0
    while place < len(steps):
        start, (kind, name, _) = place, steps[place]
        place += 1
        if kind not in scopes:
            continue
        path: list[str | Item] = []
        while kinds[place] == "attribute" or kinds[place : place + 2] == ["constant", "item"]:
            is_item = kinds[place] == "constant"
            path.append(Item(steps[place].value) if is_item else steps[place].value)
            place += 1 + is_item
        is_called_bare = kinds[place] == "call" and steps[place].value == 0
        yield start, place, Read(scopes[kind], name, tuple(path), is_called_bare)
