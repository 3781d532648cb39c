"""Turns the bytecode of one version of Python into a Program.

It checks all that it can, since a failure here is how the other versions are ruled out.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from kernlet.formats.keras.lambdas.choices import Choices
from kernlet.formats.keras.lambdas.limits import DEEPEST
from kernlet.formats.keras.lambdas.opcodes import BINARY_OPERATORS, OPCODES
from kernlet.formats.keras.lambdas.program import ENDS, Instruction, Program, reachable
from kernlet.formats.keras.lambdas.unmarshal import BACKSLASH, SLASH, Code, Invalid, Python, restored

Item = TypeVar("Item")

GATHERS_POSITIONAL, GATHERS_KEYWORDS, GENERATOR, ASYNCHRONOUS = 0x4, 0x8, 0x20, 0x380  # a code's flags
FIRST_WITH_ARGUMENT = 90  # before Python 3.6, the lower opcodes are a single byte

# The names of Python's `operator` module, by the word that the opcodes use.
OPERATORS = {
    "ADD": "add",
    "SUBTRACT": "sub",
    "MULTIPLY": "mul",
    "DIVIDE": "div",
    "TRUE_DIVIDE": "truediv",
    "FLOOR_DIVIDE": "floordiv",
    "MODULO": "mod",
    "REMAINDER": "mod",
    "POWER": "pow",
    "MATRIX_MULTIPLY": "matmul",
    "LSHIFT": "lshift",
    "RSHIFT": "rshift",
    "AND": "and_",
    "OR": "or_",
    "XOR": "xor",
}
COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")
OLD_COMPARISONS = (*COMPARISONS, "in", "not_in", "is_", "is_not", "exception")
COMMON_CONSTANTS = ("AssertionError", "NotImplementedError", "tuple", "all", "any")
UNARY = {"POSITIVE": "pos", "NEGATIVE": "neg", "INVERT": "invert", "NOT": "not_"}


def _shuffle(pops: int, *order: int) -> Instruction:
    return Instruction("shuffle", pops, len(order), order)


def _make(action: str, pops: int, argument: Any = None) -> Instruction:
    return Instruction(action, pops, 1, argument)


def _add_to(action: str, depth: int, count: int = 1) -> Instruction:
    """To the container that lies `depth` below the top, once the operands are off the stack."""
    if depth < 1:
        raise Invalid
    return Instruction(action, depth + count, depth)


POP, COPY, SWAP, ROTATE = _shuffle(1), _shuffle(1, 0, 0), _shuffle(2, 1, 0), _shuffle(3, 2, 0, 1)
NONE, NULL = _make("literal", 0), _make("null", 0)
SUBSCRIPT, SLICE, TRUTH = _make("subscript", 2), _make("slice", 2), _make("operate", 1, "truth")
RETURN, TO_TUPLE, TO_TEXT = Instruction("return", 1, 0), _make("to_tuple", 1), _make("text", 1, "str")
NO_EFFECT = ("NOP", "RESUME", "PRECALL", "GEN_START", "COPY_FREE_VARS", "NOT_TAKEN")

# Opcodes whose meaning depends on neither their argument nor the version.
FIXED: dict[str, Sequence[Instruction]] = {
    **dict.fromkeys(NO_EFFECT, ()),
    **{f"UNARY_{word}": [_make("operate", 1, name)] for word, name in UNARY.items()},
    **{f"BINARY_{word}": [_make("operate", 2, name)] for word, name in OPERATORS.items()},
    **{f"INPLACE_{word}": [_make("update", 2, name)] for word, name in OPERATORS.items()},
    "POP_TOP": [POP],
    "POP_ITER": [POP],
    "DUP_TOP": [COPY],
    "DUP_TOP_TWO": [_shuffle(2, 0, 1, 0, 1)],
    "ROT_TWO": [SWAP],
    "ROT_THREE": [ROTATE],
    "ROT_FOUR": [_shuffle(4, 3, 0, 1, 2)],
    "PUSH_NULL": [NULL],
    "TO_BOOL": [TRUTH],
    "BINARY_SUBSCR": [SUBSCRIPT],
    "BINARY_SLICE": [SLICE, SUBSCRIPT],
    "SLICE+0": [NONE, NONE, SLICE, SUBSCRIPT],
    "SLICE+1": [NONE, SLICE, SUBSCRIPT],
    "SLICE+2": [NONE, SWAP, SLICE, SUBSCRIPT],
    "SLICE+3": [SLICE, SUBSCRIPT],
    "STORE_SUBSCR": [Instruction("store_item", 3, 0)],
    "STORE_MAP": [SWAP, _add_to("put", 1, 2)],
    "LIST_TO_TUPLE": [TO_TUPLE],
    "GET_ITER": [_make("iterate", 1)],
    "RETURN_VALUE": [RETURN],
    "RETURN_GENERATOR": [NONE],
    "YIELD_VALUE": [_make("yield", 1)],
    "RERAISE": [Instruction("raise", 0, 0)],
    "LOAD_ASSERTION_ERROR": [_make("global", 0, "AssertionError")],
    "FORMAT_SIMPLE": [TO_TEXT],
}


@cache
def _opcodes(python: Python) -> dict[int, tuple[str, int]]:
    """Each name, with the number of cache entries that follow the instruction."""
    entries = (f"{entry}:0".split(":") for entry in OPCODES[python].split())
    return {int(number): (name, int(caches)) for number, name, caches, *_ in entries if name != "CACHE"}


def decode(code: Code, python: Python, damage: Choices | None = None) -> Program:
    gathers = bool(code.flags & GATHERS_POSITIONAL), bool(code.flags & GATHERS_KEYWORDS)
    if code.positional + code.keyword_only + sum(gathers) + len(code.cells) + code.free > len(code.variables):
        raise Invalid
    instructions = _Decoder(code, python, damage).instructions()
    _check_lines(code, python, instructions, reachable(instructions))
    return Program(
        code.name,
        code.variables,
        code.positional,
        code.keyword_only,
        *gathers,
        code.free,
        is_generator=bool(code.flags & GENERATOR),
        is_python_2=python < (3, 0),
        orders_dicts=python >= (3, 6),
        constants=tuple(decode(x, python, damage) if isinstance(x, Code) else x for x in code.constants),
        instructions=instructions,
    )


def _check_lines(code: Code, python: Python, instructions: Sequence[Instruction], reached: set[int]) -> None:
    """Python 3.10 counts jumps in other units than 3.9, and little but the table of lines tells them apart.

    Its table covers the code exactly. An older one stops where the last line starts, which is at the end only
    if that line was dropped as dead code.
    """
    if not (3, 8) <= python <= (3, 10):
        return
    # Lengths are even, so 47 is always a damaged 92.
    covered = sum(BACKSLASH if length == SLASH else length for length in code.lines[::2])
    if python == (3, 10):
        if covered != len(code.bytecode):
            raise Invalid
    elif covered == len(code.bytecode) and all(x.action != "unsupported" for x in instructions):
        dead = (x for index, x in enumerate(instructions) if index not in reached)
        if any(x.action != "jump" for x in dead):
            raise Invalid


def _pick(items: Sequence[Item], index: int) -> Item:
    if not 0 <= index < len(items):
        raise Invalid
    return items[index]


def _unsupported(name: str) -> list[Instruction]:
    return [Instruction("unsupported", 0, 0, name)]


class _Decoder:
    def __init__(self, code: Code, python: Python, damage: Choices | None) -> None:
        self._code, self._python, self._damage = code, python, damage
        self._end = 0  # of the instruction at hand, in bytes
        self._keywords: int | None = None  # the constant that has those of the next call
        # Before Python 3.8: for each open loop, where it ends and where the `for`s inside it do.
        self._loops: list[tuple[int, list[int]]] = []

    def instructions(self) -> tuple[Instruction, ...]:
        found = list(self._prologue())
        indices: dict[int, int] = {}  # by offset
        names = set()
        for offset, name, argument in self._split():
            indices[offset] = len(found)
            found += FIXED[name] if name in FIXED else self._translate(name, argument)
            names.add(name)
        if not found or found[-1].action not in ENDS or (self._python >= (3, 11) and "RESUME" not in names):
            raise Invalid
        if any(x.target is not None and x.target not in indices for x in found):
            raise Invalid
        return tuple(x if x.target is None else x._replace(target=indices[x.target]) for x in found)

    def _prologue(self) -> Iterator[Instruction]:
        code = self._code
        if code.flags & ASYNCHRONOUS:
            yield from _unsupported("async")
        slots = {name: slot for slot, name in enumerate(code.variables[: code.cells.start])}
        for slot in code.cells:
            if code.variables[slot] in slots:  # a parameter
                yield _make("take", 0, slots[code.variables[slot]])
                yield Instruction("store", 1, 0, slot)
            yield Instruction("make_cell", 0, 0, slot)

    def _split(self) -> Iterator[tuple[int, str, int]]:
        """Each instruction's offset, name and argument."""
        data, opcodes = self._code.bytecode, _opcodes(self._python)
        start = high = 0
        while (offset := self._end) < len(data):
            opcode = restored(data[offset], self._damage)
            if opcode not in opcodes:
                raise Invalid
            name, caches = opcodes[opcode]
            size = 1 if self._python >= (3, 6) else 2 * (opcode >= FIRST_WITH_ARGUMENT)
            self._end = offset + 1 + size + 2 * caches
            if self._end > len(data) or (caches and any(data[offset + 2 : self._end])):
                raise Invalid
            argument = high
            for place in range(size):
                argument |= restored(data[offset + 1 + place], self._damage) << 8 * place
            if argument >= 2**24:
                raise Invalid
            if name == "EXTENDED_ARG":
                high = argument << 8 * size
            else:
                yield start, name, argument
                start, high = self._end, 0

    def _translate(self, name: str, argument: int) -> Sequence[Instruction]:
        for family in (self._variable, self._name, self._call, self._operator, self._container, self._jump):
            if (found := family(name, argument)) is not None:
                return found
        return _unsupported(name)

    def _slot(self, index: int) -> int:
        _pick(self._code.variables, index)
        return index

    def _variable(self, name: str, argument: int) -> Sequence[Instruction] | None:
        cell = argument + self._code.cells.start
        match name.replace("_BORROW", ""):
            case "LOAD_CONST" | "RETURN_CONST":
                _pick(self._code.constants, argument)
                return [_make("constant", 0, argument), *[RETURN] * (name == "RETURN_CONST")]
            case "LOAD_SMALL_INT":
                return [_make("literal", 0, argument)]
            case "LOAD_FAST" | "LOAD_FAST_CHECK":
                return [_make("load", 0, self._slot(argument))]
            case "STORE_FAST":
                return [Instruction("store", 1, 0, self._slot(argument))]
            case "LOAD_FAST_AND_CLEAR":
                return [_make("take", 0, self._slot(argument))]
            case "DELETE_FAST":
                return [_make("take", 0, self._slot(argument)), POP]
            case "LOAD_FAST_LOAD_FAST" | "STORE_FAST_LOAD_FAST" | "STORE_FAST_STORE_FAST" as pair:
                first, second = (f"{word}_FAST" for word in pair.split("_")[::2])
                return [*self._translate(first, argument >> 4), *self._translate(second, argument & 15)]
            case "MAKE_CELL":
                return [Instruction("make_cell", 0, 0, self._slot(cell))]
            case "LOAD_CLOSURE":
                return [_make("load", 0, self._slot(cell))]
            case "LOAD_DEREF":
                return [_make("load_cell", 0, self._slot(cell))]
            case "STORE_DEREF":
                return [Instruction("store_cell", 1, 0, self._slot(cell))]
        return None

    def _name(self, name: str, argument: int) -> Sequence[Instruction] | None:
        """Since Python 3.11 a call has one more place on the stack, which is mostly filled by a null."""
        python, names = self._python, self._code.names
        match name:
            case "LOAD_GLOBAL" if python >= (3, 11):
                load, nulls = _make("global", 0, _pick(names, argument >> 1)), [NULL] * (argument & 1)
                return [load, *nulls] if python >= (3, 13) else [*nulls, load]
            case "LOAD_GLOBAL":
                return [_make("global", 0, _pick(names, argument))]
            case "LOAD_COMMON_CONSTANT":
                return [_make("global", 0, _pick(COMMON_CONSTANTS, argument))]
            case "LOAD_ATTR" if python >= (3, 12):
                return [_make("attribute", 1, _pick(names, argument >> 1)), *[NULL] * (argument & 1)]
            case "LOAD_ATTR" | "LOAD_METHOD":
                nulls = [NULL] * (name == "LOAD_METHOD" and python >= (3, 11))
                return [_make("attribute", 1, _pick(names, argument)), *nulls]
            case "IMPORT_NAME":
                return [_make("import", 2, _pick(names, argument))]
            case "IMPORT_FROM":
                return [COPY, _make("attribute", 1, _pick(names, argument))]
        return None

    def _call(self, name: str, argument: int) -> Sequence[Instruction] | None:
        python = self._python
        match name:
            case _ if name.startswith("CALL_FUNCTION") and python < (3, 6):
                form = argument & 255, argument >> 8, "_VAR" in name, "_KW" in name
                return [_make("call_with_pairs", 1 + form[0] + 2 * form[1] + form[2] + form[3], form)]
            case "CALL_FUNCTION" | "CALL_METHOD":
                return [_make("call", argument + 1)]
            case "CALL_FUNCTION_KW":
                return [_make("call_with_names", argument + 2)]
            case "KW_NAMES":
                _pick(self._code.constants, argument)
                self._keywords = argument
                return []
            case "CALL" if self._keywords is not None:
                keywords, self._keywords = self._keywords, None
                return [_make("constant", 0, keywords), _make("call_with_names", argument + 3)]
            case "CALL":
                return [_make("call", argument + 2)]
            case "CALL_KW":
                return [_make("call_with_names", argument + 3)]
            case "CALL_FUNCTION_EX":
                nulls = [] if python >= (3, 14) or argument & 1 else [NULL]
                return [*nulls, _make("call_spread", 4 if python >= (3, 11) else 3)]
            case "MAKE_FUNCTION" | "MAKE_CLOSURE":
                return self._function(name, argument)
            case "SET_FUNCTION_ATTRIBUTE":
                return [_make("equip", 2, argument)]
            case "RAISE_VARARGS":
                return [Instruction("raise", argument, 0)]
        return None

    def _function(self, name: str, argument: int) -> Sequence[Instruction]:
        python = self._python
        made = [POP] * ((3, 0) <= python < (3, 11)) + [_make("function", 1)]  # without its qualified name
        if python >= (3, 13):
            return made
        if python >= (3, 6):
            return made + [_make("equip", 2, flag) for flag in (8, 4, 2, 1) if argument & flag]
        if argument > 255:
            return _unsupported(f"{name} with annotations or keyword-only defaults")
        made += [_make("equip", 2, 8)] * (name == "MAKE_CLOSURE")
        bury = _shuffle(argument + 1, argument, *range(argument))
        return [*made, bury, _make("tuple", argument), SWAP, _make("equip", 2, 1)]

    def _operator(self, name: str, argument: int) -> Sequence[Instruction] | None:
        python = self._python
        match name:
            case "BINARY_OP":
                word = _pick(BINARY_OPERATORS[python].split(), argument)
                return FIXED[word if word.startswith("INPLACE") else f"BINARY_{word}"]
            case "COMPARE_OP":
                shift = 5 if python >= (3, 13) else 4 if python == (3, 12) else 0
                comparison = _pick(OLD_COMPARISONS if python < (3, 9) else COMPARISONS, argument >> shift)
                if comparison == "exception":
                    return _unsupported("except")
                return [_make("operate", 2, comparison), *[TRUTH] * (shift == 5 and argument & 16 > 0)]
            case "IS_OP":
                return [_make("operate", 2, _pick(("is_", "is_not"), argument))]
            case "CONTAINS_OP":
                return [_make("operate", 2, _pick(("in", "not_in"), argument))]
            case "CALL_INTRINSIC_1":  # 3 is only in the handler that every generator has
                return {3: [], 5: FIXED["UNARY_POSITIVE"], 6: [TO_TUPLE]}.get(argument)
            case "FORMAT_VALUE" | "CONVERT_VALUE" if argument < 3:
                return [_make("text", 1, "repr" if argument == 2 else "str")]
            case "BUILD_STRING":
                return [_make("join", argument)]
            case "COPY" | "SWAP" | "DUP_TOPX":
                if not 0 < argument - (name == "SWAP") < 256:
                    raise Invalid
                order = list(range(argument))
                if name == "SWAP":
                    order[0], order[-1] = order[-1], order[0]
                return [_shuffle(argument, *order, *{"COPY": [0], "SWAP": [], "DUP_TOPX": order}[name])]
        return None

    def _container(self, name: str, argument: int) -> Sequence[Instruction] | None:
        match name:
            case "BUILD_TUPLE":
                return [_make("tuple", argument)]
            case "BUILD_LIST":
                return [_make("list", argument)]
            case "BUILD_SLICE":
                return [_make("slice", _pick((2, 3), argument - 2))]
            case "BUILD_MAP":
                return [_make("dict", 2 * argument if self._python >= (3, 0) else 0)]
            case "BUILD_CONST_KEY_MAP":
                return [_make("dict_with_keys", argument + 1)]
            case "BUILD_LIST_UNPACK":
                return [_make("chain", argument)]
            case "BUILD_TUPLE_UNPACK" | "BUILD_TUPLE_UNPACK_WITH_CALL":
                return [_make("chain", argument), TO_TUPLE]
            case "BUILD_MAP_UNPACK" | "BUILD_MAP_UNPACK_WITH_CALL":
                return [_make("merged", argument & 255 if self._python < (3, 6) else argument)]
            case "LIST_APPEND":
                return [_add_to("append", argument)]
            case "LIST_EXTEND":
                return [_add_to("extend", argument)]
            case "DICT_UPDATE" | "DICT_MERGE":
                return [_add_to("merge", argument)]
            case "MAP_ADD":
                return [*[SWAP] * (self._python < (3, 8)), _add_to("put", argument, 2)]
            case "UNPACK_SEQUENCE":
                return [Instruction("unpack", 1, argument, (argument, None))]
            case "UNPACK_EX":
                before, after = argument & 255, argument >> 8
                return [Instruction("unpack", 1, before + 1 + after, (before, after))]
        return None

    def _jump(self, name: str, argument: int) -> Sequence[Instruction] | None:
        python = self._python
        distance = argument * (2 if python >= (3, 10) else 1)
        is_relative = python >= (3, 11) or name in ("JUMP_FORWARD", "FOR_ITER", "SETUP_LOOP")
        target = self._end * is_relative + (-distance if "BACKWARD" in name else distance)
        while self._loops and self._loops[-1][0] < self._end:
            self._loops.pop()

        def branch(when: bool) -> Instruction:
            return Instruction("branch", 1, 0, when, target)

        match name.replace("_FORWARD", "").replace("_BACKWARD", ""):
            case "JUMP" | "JUMP_ABSOLUTE" | "JUMP_NO_INTERRUPT":
                return [Instruction("jump", 0, 0, None, target)]
            case "POP_JUMP_IF_TRUE" | "POP_JUMP_IF_FALSE":
                return [branch("TRUE" in name)]
            case "POP_JUMP_IF_NONE" | "POP_JUMP_IF_NOT_NONE":
                return [NONE, _make("operate", 2, "is_"), branch("NOT" not in name)]
            case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
                return [COPY, branch("TRUE" in name), POP]
            case "FOR_ITER":  # since Python 3.12, it leaves the stack for END_FOR to clear
                if self._loops:
                    ends = self._loops[-1][1]
                    ends[:] = [*(end for end in ends if end >= self._end), target]
                    if len(ends) > DEEPEST:
                        raise Invalid
                return [Instruction("next", 1, 2, python >= (3, 12), target)]
            case "END_FOR":
                return [POP, POP] if python == (3, 12) else [POP]
            case "SETUP_LOOP":
                self._loops.append((target, []))
                return []
            case "POP_BLOCK":
                del self._loops[-1:]
                return []
            case "BREAK_LOOP" if self._loops:
                end, inner_ends = self._loops[-1]
                iterators = sum(inner >= self._end for inner in inner_ends)
                return [_shuffle(iterators), Instruction("jump", 0, 0, None, end)]
        return None
