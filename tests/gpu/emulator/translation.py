"""PTX to C, instruction by instruction, after NVIDIA's PTX ISA manual. What it does not know is an error."""

import re
from dataclasses import dataclass

TYPES = {"f32": "float", "pred": "_Bool"} | {
    f"{kind}{bits}": f"{'' if kind == 's' else 'u'}int{bits}_t" for kind in "sub" for bits in (8, 16, 32, 64)
}
HEADER = f"""
typedef __INT8_TYPE__ int8_t; typedef __INT16_TYPE__ int16_t; typedef __INT32_TYPE__ int32_t;
typedef __INT64_TYPE__ int64_t; typedef __UINT8_TYPE__ uint8_t; typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t; typedef __UINT64_TYPE__ uint64_t;
typedef union {{ {" ".join(f"{spelled} {name};" for name, spelled in TYPES.items())} }} Register;
void *global_place(uint64_t, int, int), *shared_place(uint64_t, int, int);
static int32_t saturate(double x) {{
  return x != x ? 0 : x >= 0x1p31 ? 0x1p31 - 1 : x < -0x1p31 ? -0x1p31 : x;
}}
static uint32_t permute(uint64_t low, uint64_t high, uint32_t picks) {{
  uint32_t result = 0;
  for (int i = 0; i < 4; i++) {{
    int8_t byte = (high << 32 | low) >> (picks >> 4 * i & 7) * 8;
    result |= (uint32_t)(uint8_t)(picks >> 4 * i & 8 ? byte >> 7 : byte) << 8 * i;
  }}
  return result;
}}
"""

# In terms of the operands {0}, {1} and {2}, and the {bits} of their type.
FORMULAS = {
    **{
        f"{name}{rounding}": f"{{0}} {sign} {{1}}"
        for name, sign in (("add", "+"), ("sub", "-"))
        for rounding in ("", ".rn")
    },
    "mul.rn": "{0} * {1}",
    "mul.lo": "{0} * {1}",
    "mul.wide": "(__int128){0} * {1}",
    "mul.hi": "(__int128){0} * {1} >> {bits}",
    "mad.lo": "{0} * {1} + {2}",
    "mad.wide": "(__int128){0} * {1} + {2}",
    "div": "{1} ? (__int128){0} / {1} : -1",
    "rem": "{1} ? (__int128){0} % {1} : -1",
    "div.rn": "{0} / {1}",
    "rcp.rn": "1 / {0}",
    "fma.rn": "__builtin_fmaf({0}, {1}, {2})",
    "sqrt.rn": "__builtin_sqrtf({0})",
    "neg": "-{0}",
    "abs": "{0} < 0 ? -{0} : {0} + 0",
    "copysign": "__builtin_copysignf({1}, {0})",
    "min": "{0} < {1} || {1} != {1} ? {0} : {1}",
    "max": "{0} > {1} || {1} != {1} ? {0} : {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "{bits} > 1 ? ~(uint64_t){0} : !{0}",
    "shl": "{1} < {bits} ? {0} << {1} : 0",
    "shr": "(__int128){0} >> ({1} < {bits} ? {1} : {bits})",
    "bfe": "({type})({0} << ({bits} - {1} - {2})) >> ({bits} - {2})",
    "shf.l.wrap": "((uint64_t){1} << 32 | {0}) << ({2} & 31) >> 32",
    "shf.r.wrap": "((uint64_t){1} << 32 | {0}) >> ({2} & 31)",
    "prmt": "permute({0}, {1}, {2})",
    "selp": "{2} ? {0} : {1}",
    "mov": "{0}",
    "setp.nan": "{0} != {0} || {1} != {1}",
    "setp.num": "{0} == {0} && {1} == {1}",
}
ORDERS = {
    "eq": "{0} == {1}",
    "ne": "({0} < {1} || {0} > {1})",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "gt": "{0} > {1}",
    "ge": "{0} >= {1}",
}
for order, formula in ORDERS.items():
    FORMULAS |= {f"setp.{order}": formula, f"setp.{order}u": f"{formula} || {FORMULAS['setp.nan']}"}
ROUNDINGS = {
    "rn": "",
    "rni": "__builtin_rintf",
    "rzi": "__builtin_truncf",
    "rmi": "__builtin_floorf",
    "rpi": "__builtin_ceilf",
}


@dataclass
class Translation:
    name: str
    parameter_bytes: list[int]
    most_threads: int
    registers: int
    shared_bytes: int
    source: str  # of a function `kernel`


def _bits(type):
    return 1 if type == "pred" else int(type[1:])


class _Translator:
    def __init__(self, shared):
        self.shared, self.registers, self.barriers = shared, {}, 0

    def operand(self, text, type):
        if text in ("%tid.x", "%ctaid.x"):
            return "thread" if text == "%tid.x" else "block"
        if text.startswith("%"):
            return f"r[{self.registers.setdefault(text, len(self.registers))}].{type}"
        if text.startswith("0f"):
            return f"((Register){{.u32 = 0x{text[2:]}}}).{type}"
        return f"(({TYPES[type]}){self.shared.get(text, text)})"

    def assign(self, target, type, value):
        """An integer is extended to the whole register, as narrow loads and conversions require."""
        if type in ("f32", "pred"):
            return f"{self.operand(target, type)} = {value};"
        return f"{self.operand(target, 's64')} = ({TYPES[type]})({value});"

    def access(self, opcode, parts, operands):
        (space, *_, type), is_store = parts, opcode == "st"
        address, values = operands if is_store else reversed(operands)
        base, _, offset = address.strip("[]").partition("+")
        if space == "param":
            return self.assign(values, type, f"((Register *)parameters)[{base.rpartition('_')[2]}].{type}")
        values = values.strip("{}").split(", ")
        size = len(values) * _bits(type) // 8
        place = f"{space}_place({self.operand(base, 'u64')} + {offset or 0}, {size}, {is_store:d})"
        moves = (
            f"p[{lane}] = {self.operand(value, type)};"
            if is_store
            else self.assign(value, type, f"p[{lane}]")
            for lane, value in enumerate(values)
        )
        return f"{TYPES[type]} *p = {place}; {' '.join(moves)}"

    def convert(self, parts, target, source):
        *rounding, wanted, given = parts
        value = f"{ROUNDINGS[rounding[0]] if rounding else ''}({self.operand(source, given)})"
        if (given, wanted) == ("f32", "s32"):
            value = f"saturate({value})"
        return self.assign(target, wanted, value)

    def repack(self, bits, target, source):
        """Between a register and its halves."""
        if source.startswith("{"):
            low, high = (self.operand(x, f"u{bits // 2}") for x in source.strip("{}").split(", "))
            return self.assign(target, f"u{bits}", f"(uint64_t){high} << {bits // 2} | {low}")
        halves, whole = target.strip("{}").split(", "), self.operand(source, f"u{bits}")
        moves = (
            (x, f"{whole} >> {bits // 2 * place}") for place, x in enumerate(halves) if x.startswith("%")
        )
        return " ".join(self.assign(x, f"u{bits // 2}", value) for x, value in moves)

    def instruction(self, opcode, parts, operands):
        match opcode:
            case "ret":
                return "return 0;"
            case "bra":
                return f"goto {operands[0]};"
            case "bar":
                self.barriers += 1
                return f"return {self.barriers}; case {self.barriers}:;"
            case "ld" | "st":
                return self.access(opcode, parts, operands)
            case "cvt":
                return self.convert(parts, *operands)
            case "mov" if "{" in "".join(operands):
                return self.repack(_bits(parts[0]), *operands)
        (*modifiers, type), (target, *sources) = parts, operands
        name, wide = ".".join([opcode, *modifiers]), f"{type[0]}{2 * _bits(type)}"
        exceptions = {"selp": {2: "pred"}, "shl": {1: "u32"}, "shr": {1: "u32"}, "mad.wide": {2: wide}}.get(
            name, {}
        )
        values = (self.operand(x, exceptions.get(place, type)) for place, x in enumerate(sources))
        value = FORMULAS[name].format(*values, bits=_bits(type), type=TYPES[type])
        return self.assign(
            target, "pred" if opcode == "setp" else wide if "wide" in modifiers else type, value
        )


def translate(ptx):
    name, parameters, threads, body = re.search(
        r"\.entry (\w+)\((.*?)\)\s*\.maxntid (\d+).*?\{(.*)\}", ptx, re.S
    ).groups()
    shared, shared_bytes = {}, 0
    for array, size in re.findall(r"\.shared \.align 16 \.b8 (\w+)\[(\d+)\]", ptx):
        shared[array] = shared_bytes
        shared_bytes += -(-int(size) // 16) * 16
    translator, lines = _Translator(shared), []
    for label, negation, guard, opcode, rest in re.findall(
        r"^(\S+:)|^\s*(?:\{ \.reg [^;]*; )?(?:@(!?)(%p\d+) )?([a-z][\w.]*)\s*([^;]*);",
        re.sub(r"//.*", "", body),
        re.M,
    ):
        if label:
            lines.append(f"{label};")
            continue
        opcode, *parts = opcode.split(".")
        statement = translator.instruction(opcode, parts, re.findall(r"\{.*?\}|[^,\s]+", rest))
        lines.append(
            (f"if ({negation}{translator.operand(guard, 'pred')}) " if guard else "") + f"{{ {statement} }}"
        )
    heading = "int kernel(Register *r, int resume, int thread, int block, const uint64_t *parameters)"
    source = "\n".join([HEADER, heading, "{ switch (resume) { case 0:;", *lines, "} return 0; }"])
    sizes = [int(bits) // 8 for bits in re.findall(r"\.param \.u(\d+)", parameters)]
    return Translation(name, sizes, int(threads), len(translator.registers), shared_bytes, source)
