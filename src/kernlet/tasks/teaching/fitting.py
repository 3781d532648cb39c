"""Fits the head to the features, and then perhaps the whole model to the pictures."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernlet.formats.keras.writing.archive import Saved, saved_layer, saved_sequential
from kernlet.graph.core import FLOAT32, Array
from kernlet.model.core import Model, network_of
from kernlet.tasks.teaching.bases import BASE
from kernlet.tasks.teaching.features import in_batches
from kernlet.tasks.teaching.splitting import Split
from kernlet.train.callbacks import Callback, EarlyStopping
from kernlet.train.optimizers import Adam

HEAD = "head"
PATIENCE = 10  # epochs
DROPOUT = 0.2
# Adam moves each weight by about its rate, so a logit moves by that times the number of features.
LOGIT_STEP, LARGEST_RATE = 2.0, 0.05


class Epoch(NamedTuple):
    loss: float
    accuracy: float
    val_loss: float
    val_accuracy: float


class Curve(NamedTuple):
    epochs: list[Epoch]
    best: int  # whose weights the model was left with

    @property
    def loss(self) -> float:
        return self.epochs[self.best].val_loss


@dataclass
class _Batches:
    """It starts again for each epoch."""

    inputs: Callable[[Array], Array]
    classes: Array
    places: Array
    size: int
    shuffler: np.random.Generator | None = None

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        places = self.shuffler.permutation(self.places) if self.shuffler else self.places
        return ((self.inputs(batch), self.classes[batch]) for batch in in_batches(places, self.size))


class _Advancing(Callback):
    def __init__(self, advance: Callable[[], None]) -> None:
        self._advance = advance

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        self._advance()


@dataclass(frozen=True)
class Fitter:
    classes: Array  # of each picture
    split: Split
    batch_size: int
    seed: int
    track: Callable[[str, int], Callable[[], None]]  # from a title and a count of steps, to what tells of one

    def fit_head(self, features: Array, start: Callable[[Saved], Model], epochs: int) -> tuple[Saved, Curve]:
        """It learns on standardized features, so that one rate suits any base, and then absorbs that step."""
        width, count = features.shape[1], int(self.classes.max()) + 1
        mean, deviation = self._statistics(features)

        def head(kernel: Array, bias: Array) -> Saved:
            weights = [kernel.astype(FLOAT32), bias.astype(FLOAT32)]
            return saved_layer("Dense", HEAD, weights, units=count, activation="softmax")

        def standardized(places: Array) -> Array:
            return np.asarray((features[places] - mean) / deviation, FLOAT32)

        dropout = saved_layer("Dropout", "dropout", rate=DROPOUT)
        layers = [dropout, head(np.zeros((width, count)), np.zeros(count))]
        model = start(saved_sequential("model", (None, width), layers))
        curve = self._fit("Head", model, standardized, min(LOGIT_STEP / width, LARGEST_RATE), epochs)
        kernel = model.weights[f"{HEAD}/kernel"] / deviation
        return head(kernel, model.weights[f"{HEAD}/bias"] - mean @ kernel), curve

    def fine_tune(self, model: Model, pixels: Callable[[Array], Array], rate: float, epochs: int) -> Curve:
        """Batch norms keep their statistics, which a few small batches would only spoil."""
        (base,) = (x for x in network_of(model).saved[0].members if x.name == BASE)
        for layer in base.walk():
            layer.trainable = layer.kind != "BatchNormalization"
        return self._fit("Fine-tuning", model, pixels, rate, epochs)

    def _statistics(self, features: Array) -> tuple[Array, float]:
        """One deviation for all, as a feature that is seldom on must not be blown up."""
        batches: Sequence[Array] = list(in_batches(self.split.training, self.batch_size))
        mean = sum(features[x].sum(0, float) for x in batches) / len(self.split.training)
        squares = sum(np.square(features[x] - mean).sum() for x in batches)
        return np.asarray(mean), math.sqrt(squares / len(self.split.training) / features.shape[1]) or 1

    def _fit(
        self, title: str, model: Model, inputs: Callable[[Array], Array], rate: float, epochs: int
    ) -> Curve:
        training, validation = self.split[:2]
        stopping = EarlyStopping(patience=PATIENCE, restore_best_weights=True)
        advance = self.track(title, epochs * math.ceil(len(training) / self.batch_size))
        model.compile(Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"])
        history = model.fit(
            _Batches(inputs, self.classes, training, self.batch_size, np.random.default_rng(self.seed)),
            validation_data=_Batches(inputs, self.classes, validation, self.batch_size),
            epochs=epochs,
            verbose=0,
            callbacks=[stopping, _Advancing(advance)],
            seed=self.seed,
        ).history
        return Curve(list(map(Epoch, *(history[name] for name in Epoch._fields))), stopping.best_epoch)
