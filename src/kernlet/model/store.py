"""What the disk cache keeps of one model, so that a later process runs it without reading or compiling it.

An *index* for each kind of processor lists the facts that tracing has shown, and the code for each kind of
shape. Processes that add to it at once may lose each other's additions, which are then only made again.
"""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from kernlet.runtime.artifact import DType, Shape, from_bytes, to_bytes
from kernlet.runtime.cpu.executable import CpuExecutable
from kernlet.runtime.cpu.library import CODE, Library
from kernlet.runtime.cpu.processor import chosen_instruction_set, has_spare_adders, level2_bytes
from kernlet.runtime.cpu.weight_cache import keep_on_disk, mapped_blocks
from kernlet.runtime.executable import Executable
from kernlet.runtime.formulas import Signature
from kernlet.runtime.retrying import Retrying
from kernlet.support.cache import Entry
from kernlet.support.mapped import PART
from kernlet.support.write_behind import write_behind

MOST_VARIANTS = 32


class Found(NamedTuple):
    signature: Signature
    executable: CpuExecutable
    is_speculative: bool


class Store:
    def __init__(self, identity: str) -> None:
        self._key = f"{identity} {chosen_instruction_set()} {level2_bytes()} {has_spare_adders()}"
        self._index = self._read()
        self.facts: dict[str, Any] = self._index["facts"]

    def _read(self) -> Any:
        return json.loads(Entry(self._key, PART).read() or '{"facts": {}, "variants": []}')

    def _write(self, facts: dict[str, Any], variants: list[Any]) -> None:
        index = self._read()
        others = [x for x in index["variants"] if x not in variants]
        index = {"facts": index["facts"] | facts, "variants": [*variants, *others][:MOST_VARIANTS]}
        Entry(self._key, PART).write(json.dumps(index).encode())

    def _code(self, signature: Any) -> Entry:
        return Entry(f"{self._key} {json.dumps(signature)}", PART)

    def add_fact(self, name: str, value: Any) -> None:
        self.facts[name] = value
        write_behind(partial(self._write, {name: value}, []))

    def find(self, inputs: Sequence[tuple[Shape, DType]], threads: int) -> Found | None:
        for variant in self._index["variants"]:
            signature = Signature.from_json(variant)
            if signature.match(inputs) is not None and (content := self._code(variant).read()):
                head, _, rest = content.partition(b"\n")
                buffers, homes, is_speculative = json.loads(head)
                if (blocks := mapped_blocks(homes)) is not None:
                    artifact, weights = from_bytes(rest), dict(zip(buffers, blocks, strict=True))
                    executable = CpuExecutable(artifact, weights, Library(artifact.code[CODE]), threads)
                    return Found(signature, executable, is_speculative)
        return None

    def add(self, signature: Signature, executable: Executable) -> Found | None:
        """Code with host steps needs its graph, and so is left out."""
        native = (executable.quick if isinstance(executable, Retrying) else executable).current()
        if not isinstance(native, CpuExecutable):
            return None
        found = Found(signature, native, isinstance(executable, Retrying))
        write_behind(partial(self._add, *found))
        return found

    def _add(self, signature: Signature, native: CpuExecutable, is_speculative: bool) -> None:
        blocks = native.weights.values()
        if homeless := [block for block in blocks if block.home is None]:
            keep_on_disk(homeless)
        if all(block.home for block in blocks):
            homes = [(block.key(), *(block.home or ())) for block in blocks]
            head = json.dumps([list(native.weights), homes, is_speculative])
            self._code(signature).write(head.encode() + b"\n" + to_bytes(native.artifact))
            self._write({}, [json.loads(json.dumps(signature))])
