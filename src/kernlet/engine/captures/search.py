"""Finds all that a function can reach, before it is traced, and leaves a check for each part that can change.

A value is followed along the attributes and constant keys that the code names. Where those end, the code
may do anything with it, so it is watched whole. Of the program's own objects, that means the attributes
whose names come up anywhere in the code that was reached.
"""

import builtins
import inspect
import logging
import operator
import os
import pickle
import random
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from functools import cached_property, partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from kernlet.engine.captures import checks
from kernlet.engine.captures.bytecode import Read, Scope, summarize
from kernlet.engine.captures.checks import ATOMS, MISSING, Captures, Check, Kind, Test
from kernlet.engine.captures.contents import elements_of, is_generator, only_adds, views_of
from kernlet.engine.captures.libraries import UserCode, is_volatile, package_of
from kernlet.engine.captures.links import Link, content_of, link_of
from kernlet.graph.core import Array, Graph
from kernlet.support.errors import InputError

MOST_OBJECTS = 200_000

# Code with one of these names may read any attribute, or any global.
_REFLECTIVE = {"getattr", "vars", "__dict__", "asdict", "astuple", "dumps", "format", "replace", "eval"}
_EVALUATING = {"globals", "eval", "exec"}
_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
_INERT = (*ATOMS, np.ufunc, CodeType, logging.Logger)
_ARGUMENT, _SHARED = "an argument", "the array behind a tensor"


class Search:
    """For one trace: `watch` each of the user's functions before it runs, and `finish` afterwards."""

    def __init__(self) -> None:
        self._user_code = UserCode()
        self._checks: dict[tuple[int, Any], Check] = {}
        self._seen: dict[tuple[int, ...], Any] = {}  # which also keeps those ids from being used again
        self._work: deque[Callable[[], None]] = deque()
        self._objects: list[tuple[Any, set[str]]] = []  # each with the attributes that have been followed
        self._reads: list[Read] = []
        self._idle: set[int] = set()  # the ids of reads that turned out only to add to a container
        self._values: defaultdict[int, list[Any]] = defaultdict(list)  # that each read led to, by its id
        self._names: set[str] = set()
        self._strings: set[str] = set()

    def watch(self, function: Any, /, *arguments: Any, **keywords: Any) -> None:
        self._user_code.add_own(function)
        self._call(function, arguments, keywords)
        self._later(random.random, "random")  # libraries draw from these two as well
        self._later(getattr(sys.modules.get("numpy.random"), "random", None), "numpy.random")
        while self._work or self._widen():
            self._work.popleft()()
            if len(self._seen) + len(self._work) > MOST_OBJECTS:
                raise InputError(
                    f"a traced function can reach more than {MOST_OBJECTS:,} objects, which are too many to "
                    "check for changes at every call. Pass it what it needs as arguments."
                )

    def watch_shared(self, array: Array, copy: Array) -> None:
        """The memory behind a tensor, of which the trace took this copy."""
        holds = checks.same_elements(_SHARED, lambda: array, copy.reshape(array.shape))
        self._check(array, "elements", _SHARED, holds)

    def finish(self, graph: Graph) -> Captures:
        """What the function changed is a counter or a log, unless it also makes use of it."""
        found, used = Captures([], []), self._used_names()
        for holder, done in self._objects:
            self._check_absent(
                holder, {name for name in (used | self._strings) - done if not _is_special(name)}
            )
        for names, kind, holds in self._checks.values():
            if checks.all_hold([holds]):
                if kind is not Kind.GENERATOR:
                    (found.settings if kind is Kind.SETTING else found.data).append(holds)
            elif kind is Kind.GENERATOR or names & used:
                found.unsettled = found.unsettled or min(names & used or names)
        found.graph = checks.outline(graph) if found.unsettled else None
        return found

    def _used_names(self) -> set[str]:
        used, count = {_ARGUMENT, _SHARED, *(self._strings if self._names & _REFLECTIVE else ())}, 0
        while len(used) > count:
            count = len(used)
            for read in self._reads:
                is_idle = read.is_idle or id(read) in self._idle
                if not is_idle and any(name is None or name in used for name in self._targets(read)):
                    used.update(read.names)
        return used

    def _targets(self, read: Read) -> list[str | None]:
        """The names that its value goes to, with None for anywhere else."""
        if read.passed is None:
            return [read.target]
        callee, place = read.passed
        return [self._parameter(function, place) for function in self._values[id(callee)] or [None]]

    def _parameter(self, function: Any, place: int) -> str | None:
        if isinstance(function, MethodType):
            return self._parameter(function.__func__, place + 1)
        if isinstance(function, FunctionType) and self._user_code.is_own(function):
            code = function.__code__
            return code.co_varnames[place] if place < code.co_argcount else None
        return None

    def _check(self, holder: Any, part: Any, name: str, holds: Test, kind: Kind = Kind.DATA) -> None:
        self._is_new(holder, MISSING)
        self._checks.setdefault((id(holder), part), Check(set(), kind, holds)).names.add(name)

    def _check_absent(self, holder: Any, names: set[str]) -> None:
        """Attributes that the code may ask for, and that the object lacked."""
        if hasattr(holder, "__dict__") and not self._user_code.is_library_module(holder):
            self._check(holder, "absent", _ARGUMENT, lambda: names.isdisjoint(vars(holder)))

    def _check_link(self, holder: Any, step: Any, name: str, link: Link) -> None:
        is_setting = isinstance(link.value, (*ATOMS, FunctionType, type, Enum)) or link.value is MISSING
        self._check(holder, (step,), name, link.holds, Kind.SETTING if is_setting else Kind.DATA)

    def _is_new(self, *objects: Any) -> bool:
        return self._seen.setdefault(tuple(map(id, objects)), objects) is objects

    # Code

    def _call(
        self, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], name: str = _ARGUMENT
    ) -> None:
        """Knowing an argument lets its attributes be followed one by one."""
        others = [*arguments, *keywords.values()]
        if isinstance(function, MethodType):
            return self._call(function.__func__, [function.__self__, *arguments], keywords, name)
        if not isinstance(function, FunctionType):
            others.append(function)
        elif not self._is_new(function, function, *others):
            return None
        elif self._user_code.is_own(function):
            code = function.__code__
            named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            given = {**dict(zip(named[: code.co_argcount], arguments, strict=False)), **keywords}
            self._work.append(partial(self._read_code, function, given))
            others = [*arguments[code.co_argcount :], *(given[key] for key in given if key not in named)]
        elif package_of(function.__globals__.get("__name__")) != "kernlet":
            others += [*(function.__closure__ or ()), os.environ if function is os.getenv else None]
        elif hasattr(function, "__wrapped__"):  # it is jitted
            return self._call(function.__wrapped__, arguments, keywords)
        for value in others:
            self._later(value, name)
        return None

    def _read_code(self, function: FunctionType, given: Mapping[str, Any]) -> None:
        code, defaults, space = function.__code__, function.__defaults__, function.__globals__
        reads, names, strings = summarize(code)
        self._reads += reads
        self._names |= names
        self._strings |= strings
        parts = operator.attrgetter("__code__", "__defaults__", "__kwdefaults__")
        before = parts(function)
        self._check(function, "code", _ARGUMENT, lambda: all(map(operator.is_, parts(function), before)))
        for value in function.__kwdefaults__, *(given.values() if "super" in names else ()):
            self._later(value, _ARGUMENT)
        if names & _EVALUATING:
            reads = reads + [Read(Scope.GLOBAL, name) for name in space if not _is_special(name)]

        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        fallbacks = dict(
            zip(code.co_varnames[: code.co_argcount][::-1], (defaults or ())[::-1], strict=False)
        )
        for read in reads:
            if read.scope is Scope.GLOBAL:
                self._follow_entry(read, space, read.name, getattr(builtins, read.name, MISSING))
            elif read.scope is Scope.MODULE:
                for module in _modules_named(read.name, space.get("__package__")):
                    self._follow_entry(Read(read.scope, read.name), sys.modules, module)
            elif read.scope is Scope.LOCAL and read.name in cells and read.name != "__class__":
                link = content_of(cell := cells[read.name])
                self._follow(read, link.value, (cell, "contents", link))
            elif read.scope is Scope.LOCAL:
                self._follow(read, given.get(read.name, MISSING))
                self._follow(read, fallbacks.get(read.name, MISSING))

    def _follow_entry(self, read: Read, space: dict[str, Any], key: str, fallback: Any = MISSING) -> None:
        value = space.get(key, MISSING)
        if value is MISSING and fallback is not MISSING:
            self._follow(read, fallback)
        else:
            self._follow(read, value, (space, key, Link(value, checks.same_lookup(space.get, key, value))))

    def _follow(self, read: Read, value: Any, first: tuple[Any, Any, Link] | None = None) -> None:
        """`first` is the step that led to the value: its holder, its key and its link."""
        name, steps, is_whole = read.name, [(*first, read.name)] if first else [], True
        for step in read.path:
            if (link := link_of(value, step)) is None:
                if only_adds(value, step):
                    self._idle.add(id(read))
                    return
                is_whole = not (isinstance(step, str) and self._run_getter(value, step))
                break
            name = step if isinstance(step, str) else name
            if not (self._user_code.is_library_module(value) and _is_fixture(link.value)):
                steps.append((value, step, link, name))
            value = link.value
        else:
            self._values[id(read)].append(value)
        if read.is_idle and not self._may_run_own_code(value):
            return
        for holder, key, link, label in steps:
            self._check_link(holder, key, label, link)
        if read.is_called_bare and is_volatile(value, name):
            self._check(value, "volatile", name, lambda: False)
        elif is_whole:
            self._later(value, name)

    def _run_getter(self, holder: Any, name: str) -> bool:
        """Whether the attribute is a property of the program's own, whose code is then followed."""
        static = inspect.getattr_static(holder, name, None)
        if isinstance(static, cached_property):
            self._check(holder, (name,), name, checks.same_lookup(vars(holder).get, name, MISSING))
        getter = getattr(static, "fget" if isinstance(static, property) else "func", None)
        if not (isinstance(static, property | cached_property) and isinstance(getter, FunctionType)):
            return False
        self._call(getter, [holder], {})
        self._call(getattr(static, "fset", None), [holder], {})
        return self._user_code.is_own(getter)

    def _may_run_own_code(self, value: Any) -> bool:
        if isinstance(value, MethodType):
            return self._may_run_own_code(value.__func__) and self._user_code.is_own(type(value.__self__))
        return callable(value) and not isinstance(value, BuiltinFunctionType)

    # Whole values

    def _later(self, value: Any, name: str) -> None:
        if value is not MISSING and not isinstance(value, _INERT) and self._is_new(value, sys.intern(name)):
            self._work.append(partial(self._whole, value, name))

    def _whole(self, value: Any, name: str) -> None:
        if isinstance(value, FunctionType | MethodType):
            self._call(value, (), {}, name)
        elif is_volatile(value) or issubclass(type(value), Iterator | random.SystemRandom):
            self._check(value, "volatile", name, lambda: False)
        elif isinstance(value, BuiltinFunctionType):
            if not (isinstance(value.__self__, ModuleType) or only_adds(value.__self__, value.__name__)):
                self._later(value.__self__, name)
        elif is_generator(value):
            state = pickle.dumps(value)
            self._check(value, "state", name, lambda: pickle.dumps(value) == state, Kind.GENERATOR)
        elif not isinstance(value, type | ModuleType):
            self._contents(value, name)
        has_own_class = any(map(self._user_code.is_own, type(value).__mro__))
        is_holder = isinstance(value, type | FunctionType) and self._user_code.is_own(value)
        if (has_own_class or is_holder or isinstance(value, ModuleType)) and self._is_new(value):
            self._objects.append((value, set()))

    def _contents(self, value: Any, name: str) -> None:
        if (elements := elements_of(value)) is not None:
            known = self._checks.get((id(value), "elements"))
            holds = known.holds if known else checks.same_elements(name, elements, elements())
            self._check(value, "elements", name, holds)
        for number, view in enumerate(views_of(value, self._user_code, is_array=elements is not None)):
            if not isinstance(value, tuple | frozenset):
                self._check(value, number, name, checks.same_items(view))
            for part in list(view()):
                self._later(None if part is type(value) else part, name)

    def _widen(self) -> bool:
        """Follows those attributes of whole objects that the code so far has named."""
        named, is_reflective = self._names | self._strings, bool(self._names & _REFLECTIVE)
        for holder, done in self._objects:
            classes = [
                *filter(
                    self._user_code.is_own, (holder if isinstance(holder, type) else type(holder)).__mro__
                )
            ]
            names = {name for space in (holder, *classes) for name in getattr(space, "__dict__", ())}
            takes_all = is_reflective and not self._user_code.is_library_module(holder)
            if takes_all and hasattr(holder, "__dict__"):
                self._check(holder, "names", _ARGUMENT, checks.same_items(vars(holder).keys))
            for name in names - done:
                if _is_special(name):
                    is_wanted = isinstance(holder, type) or name not in _CONSTRUCTORS
                    is_wanted &= any(_is_method(vars(kind).get(name)) for kind in classes)
                else:
                    is_wanted = takes_all or name in named
                if is_wanted:
                    done.add(name)
                    self._work.append(partial(self._member, holder, classes, name))
        return bool(self._work)

    def _member(self, holder: Any, classes: Sequence[type], name: str) -> None:
        self._follow(Read(Scope.RESULT, name, (name,)), holder)
        for member in (vars(kind).get(name) for kind in classes):  # `super` reaches those that are hidden
            if isinstance(member, FunctionType):
                self._call(member, [] if isinstance(holder, type) else [holder], {})
            else:
                self._later(member, name)


def _is_fixture(value: Any) -> bool:
    """Of a library's names, one that no program binds anew."""
    return callable(value) or isinstance(value, ModuleType)


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _is_method(value: Any) -> bool:
    return isinstance(value, FunctionType | property | classmethod | staticmethod)


def _modules_named(name: str, package: str | None) -> list[str]:
    """Those that an import inside a function may mean, as a relative one has lost its dots."""
    parts = package.split(".") if package else []
    relative = [".".join(filter(None, [*parts[:count], name])) for count in range(1, len(parts) + 1)]
    return list(dict.fromkeys([name, package_of(name), *relative]))
