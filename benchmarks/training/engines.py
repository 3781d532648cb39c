"""How each engine trains a model with Adam. Engines are imported only inside their own process."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from benchmarks.cases import Array
from benchmarks.training.models import BATCHES, file_of

# Runs one epoch. It gives the mean loss, and the moment at which each step ended.
Epoch: TypeAlias = Callable[[Array, Array], tuple[float, list[float]]]


def _by_fit(model: Any, callback: type, name: str, **settings: Any) -> Epoch:
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", **settings)

    def epoch(x: Array, y: Array) -> tuple[float, list[float]]:
        ends: list[float] = []

        class Clock(callback):
            def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
                ends.append(time.perf_counter())

        fitted = model.fit(x, y, BATCHES[name][0], verbose=0, shuffle=False, callbacks=[Clock()])
        return fitted.history["loss"][0], ends

    return epoch


def load_kernlet(name: str, threads: int) -> Epoch:
    import kernlet

    return _by_fit(
        kernlet.load(file_of(name), backend="cpu", threads=threads), kernlet.callbacks.Callback, name
    )


def load_keras(backend: str, name: str, threads: int, *, xla: bool) -> Epoch:
    """XLA takes its number of threads from the cores that the process has."""
    os.environ.update(KERAS_BACKEND=backend, CUDA_VISIBLE_DEVICES="-1", TF_NUM_INTRAOP_THREADS=str(threads))
    import keras

    return _by_fit(keras.saving.load_model(file_of(name)), keras.callbacks.Callback, name, jit_compile=xla)


def load_pytorch(name: str, threads: int, *, compiled: bool = False) -> Epoch:
    import torch

    from benchmarks.training.pytorch import build

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    model = torch.compile(build(name), disable=not compiled)
    optimizer = torch.optim.Adam(model.parameters(), eps=1e-7, fused=True)

    def epoch(x: Array, y: Array) -> tuple[float, list[float]]:
        losses, ends = [], []
        batches = (torch.from_numpy(array).split(BATCHES[name][0]) for array in (x, y.astype("int64")))
        for inputs, targets in zip(*batches, strict=True):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(inputs), targets)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            ends.append(time.perf_counter())
        return sum(losses) / len(losses), ends

    return epoch


ENGINES: dict[str, Callable[[str, int], Epoch]] = {
    "Kernlet": load_kernlet,
    "TensorFlow": partial(load_keras, "tensorflow", xla=False),
    "TensorFlow with XLA": partial(load_keras, "tensorflow", xla=True),
    "JAX": partial(load_keras, "jax", xla=True),
    "PyTorch": load_pytorch,
    "torch.compile": partial(load_pytorch, compiled=True),  # which needs a C++ compiler
}
