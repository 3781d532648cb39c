"""What `compile` asks for: a loss and some metrics for each of a model's outputs."""

import itertools
from collections.abc import Sequence
from typing import Any

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.network import Network
from kernlet.support.errors import InputError
from kernlet.train.losses import Function, counted_by, function_from, weighted
from kernlet.train.metrics import MeanMetricWrapper, Metric, Tally, mean_of, metric_from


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


def _metrics_for(given: Any, names: Sequence[str], what: str) -> list[list[Metric]]:
    is_flat = len(names) == 1 and isinstance(given, list | tuple) and not any(type(x) is list for x in given)
    listed = for_each_output([given] if is_flat else given, names, what, [])
    return [list(map(metric_from, x if isinstance(x, list | tuple) else [x])) for x in listed]


def _in_order_of_losses(network: Network, loss: Any) -> Sequence[str]:
    """The outputs' names. Keras follows a model's dict of outputs, and before that a dict of their losses."""
    outputs = network.saved[0].settings.get("output_layers") if network.saved else None
    keys = (loss if isinstance(loss, dict) else outputs) if isinstance(outputs, dict) else ()
    return [*keys, *network.output_names]


class Objective:
    def __init__(
        self, network: Network, loss: Any, loss_weights: Any, metrics: Any, weighted_metrics: Any
    ) -> None:
        names, self._loss_names = (
            network.output_names,
            [f"{x}_loss" for x in _in_order_of_losses(network, loss)],
        )
        self._prefixes = [f"{name}_" if len(names) > 1 else "" for name in names]
        self._losses = [
            None if x is None else (function_from(x), x) for x in for_each_output(loss, names, "loss")
        ]
        self._weights = for_each_output(loss_weights, names, "loss_weights", 1.0)
        self._metrics = _metrics_for(metrics, names, "metrics")
        self._weighted_metrics = _metrics_for(weighted_metrics, names, "weighted_metrics")

    @property
    def has_loss(self) -> bool:
        return any(self._losses)

    def functions(self) -> list[Function]:
        metrics = (x for each in (*self._metrics, *self._weighted_metrics) for x in each)
        return [
            *(loss[0] for loss in self._losses if loss),
            *(x.function for x in metrics if isinstance(x, MeanMetricWrapper)),
        ]

    def logs(
        self,
        outputs: Sequence[Tensor],
        masks: Sequence[Tensor | None],
        targets: Sequence[Tensor | None],
        weights: Sequence[Tensor | None],
    ) -> tuple[Tensor, dict[str, Tally]]:
        """The loss, and the other figures. Metrics heed masks, and only the weighted ones weights."""
        total = asarray(0.0)
        logs: dict[str, Tally] = {}
        for place, (prefix, y_pred, y_true) in enumerate(zip(self._prefixes, outputs, targets, strict=True)):
            loss, mask = self._losses[place], masks[place]
            metrics: list[tuple[Metric, Tensor | None, str]] = [(x, None, "") for x in self._metrics[place]]
            metrics += [(x, weights[place], "weighted_") for x in self._weighted_metrics[place]]
            if y_true is None:
                if loss or metrics:
                    raise InputError(f"output {place} has a loss or a metric: give the targets as `y`.")
                continue
            if loss:
                function, given = loss
                counted, reduction = (
                    counted_by(given, y_true, y_pred, mask),
                    getattr(given, "reduction", "mean"),
                )
                value = weighted(asarray(function(y_true, y_pred)), weights[place], counted, reduction)
                if value.ndim:
                    raise InputError("training needs a loss that is reduced to one number.")
                total = total + value * self._weights[place]
                logs |= {f"{prefix}loss": mean_of(value, y_pred.shape[0])} if prefix else {}
            for metric, shares, mark in metrics:
                numbered = (f"{prefix}{mark}{metric.name}{f'_{n}' if n else ''}" for n in itertools.count())
                name = next(x for x in itertools.chain([prefix + metric.name], numbered) if x not in logs)
                logs[name] = metric.tally(y_true, y_pred, shares, mask)
        return total, self._in_keras_order(logs) if len(outputs) > 1 else logs

    def _in_keras_order(self, logs: dict[str, Tally]) -> dict[str, Tally]:
        """That of `evaluate`'s list, for several outputs: the losses, and then the metrics by name."""
        return {name: logs[name] for name in [*self._loss_names, *sorted(logs)] if name in logs}
