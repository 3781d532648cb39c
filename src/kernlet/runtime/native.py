"""The model of a native export, which carries this module with those that it imports."""

import json
import mmap
import os
import sys
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from kernlet.runtime.artifact import Array, DType, Shape, Source, from_bytes
from kernlet.runtime.cpu.buffers import allocate
from kernlet.runtime.cpu.executable import CpuExecutable
from kernlet.runtime.cpu.library import Library
from kernlet.runtime.cpu.pool import usable_threads
from kernlet.runtime.cpu.processor import architecture, chosen_instruction_set
from kernlet.runtime.cpu.weights import load_weights
from kernlet.runtime.executable import Executable
from kernlet.runtime.formulas import Signature
from kernlet.runtime.model.batching import run_in_batches
from kernlet.runtime.model.inputs import held_dtype
from kernlet.runtime.model.interface import Interface
from kernlet.runtime.model.predictor import Fact, Predictor
from kernlet.support.checksums import checksum
from kernlet.support.errors import BackendUnavailableError, InputError, ModelFormatError
from kernlet.support.locks import Lock
from kernlet.support.settings import checked_count

FORMAT = 1
MANIFEST, WEIGHTS, CODE = "kernlet-native.json", "weights.bin", "code.bin"
KEPT_SHAPES = 64


class Model(Predictor):
    """Many threads may call it."""

    def __init__(self, package: str, threads: int | None = None) -> None:
        folder = sys.modules[package].__path__[0]
        manifest = _read_manifest(f"{folder}{os.sep}{MANIFEST}")
        self._arguments, self._files = (package, threads), manifest["files"]
        self._interface, self._facts = Interface.from_json(manifest["interface"]), manifest["facts"]
        self._gives_tuple, self._state = manifest["gives_tuple"], self._new_state()
        self._threads, self._dtype = usable_threads(checked_count("threads", threads)), self.inputs[0].dtype
        code, weights = (_mapped(f"{folder}{os.sep}{x}", *manifest["files"][x]) for x in (CODE, WEIGHTS))
        self._code = code.tobytes()
        own = manifest["instruction_sets"][chosen_instruction_set()]
        self._library = Library(self._unpacked(own["code"]))
        self._variants = [(Signature.from_json(x["signature"]), x["artifact"]) for x in own["variants"]]
        # The next release may be copied over the file, so nothing reads it after this.
        arrays = {number: weights[slice(*span)] for number, span in enumerate(manifest["weights"])}
        kept = {number: _copied(arrays[number]) for number in own["kept_weights"]}
        self._weights = _sources(manifest["digest"], len(arrays), kept)
        self._loaded = {
            0: self._load(self._variants[0][1], _sources(manifest["digest"], len(arrays), arrays | kept))
        }
        self._shaped: dict[tuple[tuple[Shape, DType], ...], Executable] = {}
        self._shortcuts: dict[Shape, Callable[[Array], Array]] = {}
        self._lock = Lock()

    def __repr__(self) -> str:
        return f"<exported model {self._interface.name!r} ({self._interface.format})>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle has the state, and names the package."""
        return _unpickled, (self._arguments, self._files, self.state)

    def predict(self, x: Any, batch_size: int | None = None) -> Any:
        """Run the model on an array, a list with one array for each input, or a dict of them by name.

        One output comes back as an array, and several as a tuple that can also be indexed by name.
        `batch_size` is how many samples run at a time; the default keeps the working memory small.
        """
        is_plain = type(x) is np.ndarray and batch_size is None and x.dtype is self._dtype
        if is_plain and (shortcut := self._shortcuts.get(x.shape)):
            return shortcut(x)
        results = self._predict(x, checked_count("batch_size", batch_size))
        if is_plain and not self._gives_tuple and x.dtype == held_dtype(self.inputs[0]):
            executable = self._shaped.get(((x.shape, x.dtype),))
            if executable and (direct := executable.direct_call()):
                self._shortcuts[x.shape] = direct
        return results

    def _fact(self, name: Fact) -> Any:
        return self._facts[name]

    def _run_held(self, arrays: Sequence[Array]) -> list[Array]:
        if executable := self._executable(tuple([(x.shape, x.dtype) for x in arrays])):
            return executable.run(arrays)
        if self._facts["independent"] and not self._interface.state and len(arrays[0]) > 1:
            return run_in_batches(self._run_held, arrays, 1, fill=False)
        given = " and ".join(f"{x.dtype} {x.shape}" for x in arrays[: len(self.inputs)])
        raise InputError(
            f"this export has no code for {given}. If the model takes that, export it again with --shape."
        )

    def _executable(self, inputs: tuple[tuple[Shape, DType], ...]) -> Executable | None:
        if found := self._shaped.get(inputs):
            return found
        with self._lock:
            if len(self._shaped) >= KEPT_SHAPES:
                self._shaped.clear()
                self._shortcuts.clear()
            for number, (signature, place) in enumerate(self._variants):
                if (values := signature.match(inputs)) is not None:
                    if number not in self._loaded:
                        self._loaded[number] = self._load(place, self._weights)
                    return self._shaped.setdefault(inputs, self._loaded[number].at(values))
        return None

    def _load(self, place: Sequence[int], sources: Sequence[Source]) -> Executable:
        artifact = from_bytes(self._unpacked(place))
        weights = load_weights(artifact, sources, self._library, self._threads)
        return CpuExecutable(artifact, weights, self._library, self._threads)

    def _unpacked(self, place: Sequence[int]) -> bytes:
        return zlib.decompress(self._code[slice(*place)])


def _unpickled(arguments: tuple[str, int | None], files: Any, state: dict[str, Array]) -> Model:
    if (model := Model(*arguments))._files != files:
        raise ModelFormatError(f"the package {arguments[0]} is another export by now. Load it again.")
    model.state = state
    return model


def _sources(digest: str, count: int, arrays: Mapping[int, Array]) -> list[Source]:
    return [Source(partial(str, (digest, x)), partial(arrays.__getitem__, x)) for x in range(count)]


def _read_manifest(path: str) -> Any:
    try:
        with open(path, "rb") as stream:  # noqa: PTH123  # pathlib is slow to import
            manifest = json.load(stream)
        version, made_for, _ = manifest["format"], manifest["platform"], manifest["files"]
    except (OSError, ValueError, KeyError) as problem:
        raise _damaged(path) from problem
    if version != FORMAT:
        raise ModelFormatError(f"{path} mixes formats {version} and {FORMAT}. Export the model again.")
    system, _, machine = made_for.partition("-")
    if machine != architecture() or (system == "windows") != (os.name == "nt"):
        raise BackendUnavailableError(
            f"this export is for {made_for}. Export the model again, and name this machine's --platform."
        )
    return manifest


def _mapped(path: str, size: int, expected: int) -> Array:
    try:
        with open(path, "rb") as stream:  # noqa: PTH123
            content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError) as problem:
        raise _damaged(path) from problem
    if len(content) != size or checksum(content) != expected:
        raise _damaged(path)
    return np.frombuffer(content, np.uint8)


def _copied(array: Array) -> Array:
    (copy := allocate(array.size))[:] = array
    return copy


def _damaged(path: str) -> ModelFormatError:
    return ModelFormatError(
        f"{path} is missing or damaged. Copy the whole export, unzipped, or export the model again."
    )
