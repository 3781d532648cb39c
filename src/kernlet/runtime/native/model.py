"""The model of a native export."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from kernlet.runtime.artifact import Array, DType, Shape, Source, from_bytes
from kernlet.runtime.cpu.executable import CpuExecutable
from kernlet.runtime.cpu.library import Library
from kernlet.runtime.cpu.pool import usable_threads
from kernlet.runtime.cpu.processor import chosen_instruction_set
from kernlet.runtime.cpu.weights import load_weights
from kernlet.runtime.executable import Executable
from kernlet.runtime.formulas import Signature
from kernlet.runtime.model.batching import run_in_batches
from kernlet.runtime.model.inputs import held_dtype
from kernlet.runtime.model.interface import Interface
from kernlet.runtime.model.predictor import Fact, Predictor
from kernlet.runtime.model.state import State
from kernlet.runtime.native.files import WEIGHTS, Files
from kernlet.support.errors import InputError
from kernlet.support.locks import Lock
from kernlet.support.settings import checked_count

KEPT_SHAPES = 64


class Model(Predictor):
    """Many threads may call it."""

    def __init__(self, files: Files, threads: int | None = None) -> None:
        manifest = files.manifest
        self._interface, self._facts = Interface.from_json(manifest["interface"]), manifest["facts"]
        self._gives_tuple, self._state = manifest["gives_tuple"], State(self._interface.state)
        self._threads, self._dtype = usable_threads(checked_count("threads", threads)), self.inputs[0].dtype
        self._code, weights = files.code(), files.weights()
        self._weights = [
            Source(
                f"{manifest['files'][WEIGHTS]} {start}".__str__,
                partial(weights.__getitem__, slice(start, stop)),
            )
            for start, stop in manifest["weights"]
        ]
        own = manifest["instruction_sets"][chosen_instruction_set()]
        self._library = Library(self._unpacked(own["code"]))
        self._variants = [(Signature.from_json(x["signature"]), x["artifact"]) for x in own["variants"]]
        self._loaded: dict[int, Executable] = {}
        self._shaped: dict[tuple[tuple[Shape, DType], ...], Executable] = {}
        self._shortcuts: dict[Shape, Callable[[Array], Array]] = {}
        self._lock = Lock()

    def __repr__(self) -> str:
        return f"<exported model {self._interface.name!r} ({self._interface.format})>"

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
                self._shaped, self._shortcuts = {}, {}
            for number, (signature, place) in enumerate(self._variants):
                if (values := signature.match(inputs)) is not None:
                    if number not in self._loaded:
                        artifact = from_bytes(self._unpacked(place))
                        weights = load_weights(artifact, self._weights, self._library, self._threads)
                        self._loaded[number] = CpuExecutable(artifact, weights, self._library, self._threads)
                    return self._shaped.setdefault(inputs, self._loaded[number].at(values))
        return None

    def _unpacked(self, place: Sequence[int]) -> bytes:
        return zlib.decompress(self._code[slice(*place)].data)
