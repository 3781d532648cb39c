"""What `compile` asks for: a loss and some metrics for each of a model's outputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from kernlet.engine.tensor import Tensor, asarray
from kernlet.graph.core import FLOAT32
from kernlet.ops import reductions
from kernlet.support.errors import InputError
from kernlet.train.losses import Function, function_from, weighted
from kernlet.train.metrics import metric_from


class Mean(NamedTuple):
    value: Tensor  # over one batch
    weight: Tensor  # of that batch in the epoch


def for_each_output(given: Any, names: Sequence[str], what: str, missing: Any = None) -> list[Any]:
    """From one for all, a list in their order, or a dict by name."""
    if isinstance(given, dict):
        if unknown := given.keys() - set(names):
            raise InputError(
                f"{what} names {min(map(str, unknown))!r}, but the model's outputs are {list(names)}."
            )
        return [given.get(name, missing) for name in names]
    if not isinstance(given, list | tuple):
        return [missing if given is None else given] * len(names)
    if len(given) != len(names):
        raise InputError(f"{what} needs one item for each of the outputs {list(names)}, got {len(given)}.")
    return list(given)


class Objective:
    def __init__(self, names: Sequence[str], loss: Any, loss_weights: Any, metrics: Any) -> None:
        self._prefixes = [f"{name}_" if len(names) > 1 else "" for name in names]
        self._losses = [
            None if x is None else (function_from(x), getattr(x, "reduction", "mean"))
            for x in for_each_output(loss, names, "loss")
        ]
        if not any(self._losses):
            raise InputError('compile needs a loss, as in loss="mse".')
        self._weights = for_each_output(loss_weights, names, "loss_weights", 1.0)
        is_flat = (
            len(names) == 1
            and isinstance(metrics, list | tuple)
            and not any(type(x) is list for x in metrics)
        )
        listed = for_each_output([metrics] if is_flat else metrics, names, "metrics", [])
        self._metrics = [list(map(metric_from, x if isinstance(x, list | tuple) else [x])) for x in listed]

    def functions(self) -> list[Function]:
        return [
            *(loss[0] for loss in self._losses if loss),
            *(x for metrics in self._metrics for _, x in metrics),
        ]

    def logs(
        self,
        outputs: Sequence[Tensor],
        masks: Sequence[Tensor | None],
        targets: Sequence[Tensor | None],
        weights: Sequence[Tensor | None],
    ) -> dict[str, Mean]:
        """As in Keras, metrics heed masks but not weights."""
        total = asarray(0.0)
        logs: dict[str, Mean] = {}
        for place, (prefix, y_pred, y_true) in enumerate(zip(self._prefixes, outputs, targets, strict=True)):
            mask, samples = masks[place], asarray(y_pred.shape[0])
            if y_true is None and (self._losses[place] or self._metrics[place]):
                raise InputError(f"output {place} has a loss or a metric, but no targets.")
            if loss := self._losses[place]:
                function, reduction = loss
                if (
                    value := weighted(asarray(function(y_true, y_pred)), weights[place], mask, reduction)
                ).ndim:
                    raise InputError("training needs a loss that is reduced to one number.")
                total = total + value * self._weights[place]
                logs |= {f"{prefix}loss": Mean(value, samples)} if prefix else {}
            for name, metric in self._metrics[place]:
                value = weighted(asarray(metric(y_true, y_pred), FLOAT32), None, mask)
                logs[prefix + name] = Mean(value, samples if mask is None else reductions.sum(mask))
        return {"loss": Mean(total, samples), **logs}
