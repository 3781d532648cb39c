"""Steps through a Program. It moves values about, and leaves what is done to them to a subclass."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from kernlet.formats.keras.lambdas.limits import DEEPEST, too_much
from kernlet.formats.keras.lambdas.program import Instruction, Program
from kernlet.support.errors import UnsupportedError

Kind = TypeVar("Kind")

NULL: Any = object()  # a variable without a value, or a call's spare place on the stack
# What code that is wrong, or is given the wrong values, raises in Python too.
FAULTS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


@dataclass(eq=False, repr=False)
class Cell:
    value: Any


@dataclass(eq=False, repr=False)
class Closure:
    """A function of the file's. The namespace can call it too, as `K.switch` does."""

    machine: "Machine"
    program: Program
    defaults: tuple[Any, ...] = ()
    keyword_defaults: dict[str, Any] = field(default_factory=dict)
    cells: tuple[Cell, ...] = ()

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        frame = _Frame(self.machine, self.program, self._variables(arguments, keywords))
        return frame if self.program.is_generator else next(frame)

    def _variables(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        program = self.program
        names, count = program.parameters, program.positional
        self.machine.spend(len(program.variables) + len(arguments) + len(keywords))
        given = dict(zip(names[:count], arguments, strict=False))
        others = {name: value for name, value in keywords.items() if name not in names}
        if len(arguments) > count and not program.gathers_positional:
            raise TypeError(f"{program.name} takes {count} arguments, not {len(arguments)}")
        if wrong := [*(given.keys() & keywords.keys()), *(() if program.gathers_keywords else others)]:
            raise TypeError(f"{program.name} cannot take the argument {wrong[0]!r}")
        defaults = dict(zip(reversed(names[:count]), reversed(self.defaults), strict=False))
        values = {
            name: given.get(
                name, keywords.get(name, defaults.get(name, self.keyword_defaults.get(name, NULL)))
            )
            for name in names
        }
        if missing := [name for name in names if values[name] is NULL]:
            raise TypeError(f"{program.name} needs the argument {missing[0]!r}")
        if len(self.cells) != program.free:
            raise TypeError(f"{program.name} needs a closure of {program.free} values")
        variables = [values[name] for name in names]
        variables += [arguments[count:]] * program.gathers_positional + [others] * program.gathers_keywords
        return [*variables, *[NULL] * (len(program.variables) - len(variables) - program.free), *self.cells]


class Machine(ABC):
    def __init__(self, steps: int) -> None:
        self._limit, self._spent = steps, 0
        self.depth = 0

    def spend(self, steps: int) -> None:
        self._spent += max(steps, 0)
        if self._spent > self._limit:
            raise too_much(f"more than {self._limit:,} steps")

    @abstractmethod
    def global_named(self, name: str) -> Any: ...
    @abstractmethod
    def module(self, name: str) -> Any: ...
    @abstractmethod
    def attribute(self, value: Any, name: str) -> Any: ...
    @abstractmethod
    def subscript(self, value: Any, key: Any) -> Any: ...
    @abstractmethod
    def operate(self, name: str, *operands: Any) -> Any: ...
    @abstractmethod
    def call(self, function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any: ...
    @abstractmethod
    def truth(self, value: Any) -> bool: ...
    @abstractmethod
    def iterate(self, value: Any) -> Iterator[Any]: ...
    @abstractmethod
    def key(self, value: Any) -> Any:
        """As a dict holds it."""

    def items(self, value: Any) -> list[Any]:
        found = []
        for item in self.iterate(value):
            self.spend(1)
            found.append(item)
        return found

    def unpack(self, value: Any, before: int, after: int | None) -> list[Any]:
        """`after` counts the targets that follow a starred one."""
        items = self.items(value)
        if after is None and len(items) == before:
            return items
        if after is not None and (end := len(items) - after) >= before:
            return [*items[:before], items[before:end], *items[end:]]
        raise ValueError(f"{len(items)} values cannot be unpacked into {before + (after or 0)}")

    def update(self, name: str, target: Any, operand: Any) -> Any:
        """`target += operand` and its like, which change a list in place."""
        if type(target) is list and name == "add":
            target.extend(self.items(operand))
            return target
        result = self.operate(name, target, operand)
        if type(target) is type(result) is list:
            target[:] = result
            return target
        return result

    def given_function(self, name: str) -> Any:
        """For a saved value that is only a function's name."""
        raise UnsupportedError(f"is given {name!r:.80}, whose code the file does not hold")

    def store(self, variable: str, value: Any) -> Any:
        """What the variable holds once it is given the value."""
        return value


def expect(kind: type[Kind], value: Any) -> Kind:
    if type(value) is not kind:
        raise TypeError(f"a {kind.__name__} is needed, not a {type(value).__name__}")
    return value


def make_slice(*ends: Any) -> slice:
    if slice in map(type, ends):  # Python frees a chain of them by recursion, with no limit
        raise TypeError("a slice cannot hold another")
    return slice(*ends)


class _Frame(Iterator[Any]):
    """One call. It gives what a generator yields, or else the one result."""

    def __init__(self, machine: Machine, program: Program, variables: list[Any]) -> None:
        self._machine, self._program, self._variables = machine, program, variables
        self._stack: list[Any] = []
        self._position: int | None = 0  # None while it runs, and when it has ended

    def __next__(self) -> Any:
        machine = self._machine
        position, self._position = self._position, None
        if position is None:
            raise StopIteration
        if machine.depth >= DEEPEST:
            raise too_much(f"more than {DEEPEST} calls inside each other")
        machine.depth += 1
        try:
            return self._run(position)
        finally:
            machine.depth -= 1

    def _run(self, position: int) -> Any:
        machine, stack = self._machine, self._stack
        while True:
            step = self._program.instructions[position]
            position += 1
            machine.spend(1 + step.pops // 8)
            operands = stack[len(stack) - step.pops :]
            del stack[len(stack) - step.pops :]
            match step.action:
                case "return" if self._program.is_generator:
                    raise StopIteration
                case "return":
                    return operands[0]
                case "yield":
                    stack.append(None)
                    self._position = position
                    return operands[0]
                case "next":
                    item = next(operands[0], NULL)
                    stack += [operands[0], item] if item is not NULL or step.argument else []
                    jumps = item is NULL
                case "branch":
                    jumps = machine.truth(operands[0]) == step.argument
                case "jump":
                    jumps = True
                case _:
                    stack += self._results(step, operands)
                    jumps = False
            if jumps and step.target is not None:
                position = step.target

    def _results(self, step: Instruction, operands: list[Any]) -> Sequence[Any]:
        """Of the instructions that give other than one value."""
        machine, variables, argument = self._machine, self._variables, step.argument
        match step.action:
            case "shuffle":
                return [operands[index] for index in argument]
            case "unpack":
                return machine.unpack(operands[0], *argument)[::-1]
            case "store":
                variables[argument] = machine.store(self._program.variables[argument], operands[0])
            case "make_cell":
                variables[argument] = Cell(variables[argument])
            case "store_cell":
                value = machine.store(self._program.variables[argument], operands[0])
                expect(Cell, variables[argument]).value = value
            case "store_item":
                value, container, key = operands
                if type(container) not in (list, dict) or isinstance(key, slice):
                    raise UnsupportedError("assigns to something other than one item of a list or a dict")
                container[machine.key(key)] = value
            case "append":
                expect(list, operands[0]).append(operands[-1])
            case "extend":
                expect(list, operands[0]).extend(machine.items(operands[-1]))
            case "put":
                expect(dict, operands[0])[machine.key(operands[-2])] = operands[-1]
            case "merge":
                expect(dict, operands[0]).update(self._merged(operands[-1:]))
            case "raise":
                reason = operands[0] if operands and type(operands[0]) is str else "an error"
                raise UnsupportedError(f"raises {reason:.200}")
            case _:
                return [self._result(step, operands)]
        return operands[: step.pushes]

    def _result(self, step: Instruction, operands: list[Any]) -> Any:
        machine, argument = self._machine, step.argument
        match step.action:
            case "constant":
                return self._program.constants[argument]
            case "literal":
                return argument
            case "null":
                return NULL
            case "load" | "load_cell":
                value = self._variables[argument]
                value = expect(Cell, value).value if step.action == "load_cell" else value
                if value is NULL:
                    raise ValueError(f"the variable {self._program.variables[argument]} has no value")
                return value
            case "take":
                value, self._variables[argument] = self._variables[argument], NULL
                return value
            case "global":
                return machine.global_named(argument)
            case "import":
                level, names = operands
                if machine.key(level) not in (0, -1):
                    raise UnsupportedError("imports from its own package, which the file does not hold")
                return machine.module(argument if names else argument.partition(".")[0])
            case "attribute":
                return machine.attribute(operands[0], argument)
            case "subscript":
                return machine.subscript(*operands)
            case "operate":
                return machine.operate(argument, *operands)
            case "update":
                return machine.update(argument, *operands)
            case "iterate":
                return machine.iterate(operands[0])
            case "text":
                return machine.call(machine.global_named(argument), operands, {})
            case "join":
                return machine.call(machine.attribute("", "join"), [operands], {})
            case "slice":
                return make_slice(*operands)
            case "tuple":
                return tuple(operands)
            case "to_tuple":
                return tuple(machine.items(operands[0]))
            case "list":
                return operands
            case "chain":
                return [item for operand in operands for item in machine.items(operand)]
            case "dict":
                return dict(zip(map(machine.key, operands[::2]), operands[1::2], strict=True))
            case "dict_with_keys":
                return dict(zip(map(machine.key, expect(tuple, operands[-1])), operands[:-1], strict=True))
            case "merged":
                return self._merged(operands)
            case "function":
                return Closure(machine, expect(Program, operands[0]))
            case "equip":
                return _equipped(expect(Closure, operands[1]), argument, operands[0])
        return self._call(step, operands)

    def _merged(self, dicts: list[Any]) -> dict[Any, Any]:
        self._machine.spend(sum(len(expect(dict, each)) for each in dicts))
        return {key: value for each in dicts for key, value in each.items()}

    def _call(self, step: Instruction, operands: list[Any]) -> Any:
        machine = self._machine
        keywords: dict[Any, Any] = {}
        spread: Any = ()
        if step.action == "call_with_names":
            names = expect(tuple, operands.pop())
            keywords = dict(zip(map(machine.key, names), operands[len(operands) - len(names) :], strict=True))
            del operands[len(operands) - len(names) :]
        elif step.action == "call_spread":
            *operands, spread, more = operands
            keywords = {} if more is NULL else self._merged([more])
        elif step.action == "call_with_pairs":
            count, _, has_spread, has_more = step.argument
            keywords = self._merged([operands.pop()]) if has_more else {}
            spread = operands.pop(-1 if self._program.is_python_2 else count + 1) if has_spread else ()
            operands, pairs = operands[: count + 1], operands[count + 1 :]
            keywords |= dict(zip(map(machine.key, pairs[::2]), pairs[1::2], strict=True))
        function, *arguments = (operand for operand in operands if operand is not NULL)
        keywords = {expect(str, name): value for name, value in keywords.items()}
        return machine.call(function, [*arguments, *machine.items(spread)], keywords)


def _equipped(function: Closure, flag: int, value: Any) -> Closure:
    """The other flags are for annotations."""
    if flag == 1:
        function.defaults = expect(tuple, value)
    elif flag == 2:
        function.keyword_defaults = expect(dict, value)
    elif flag == 8:
        function.machine.spend(len(expect(tuple, value)))
        function.cells = tuple(expect(Cell, cell) for cell in value)
    return function
