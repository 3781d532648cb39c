"""A FeatureSpace that was saved alone, as the model that its `get_encoded_features` would build."""

from collections.abc import Callable
from typing import Any

from kernlet.formats.keras.structure import Call, Layer, Reference, Wiring

# The setting that says how many ids a preprocessor gives.
_CARDINALITIES = ("vocabulary_size", "num_tokens", "num_bins")


def connect(space: Layer, parse: Callable[[dict[str, Any]], Layer]) -> None:
    """Its members are its layers, with the preprocessors in the order in which their weights are filed."""
    features = {name: entry["config"] for name, entry in space.settings.pop("features").items()}
    calls: list[Call] = []

    def call(layer: Layer, argument: Any) -> Reference:
        # Keras gives all the preprocessors of some kinds one name.
        name = (
            layer.name if all(layer.name != other.key[0] for other in calls) else f"{layer.name}_{len(calls)}"
        )
        space.members.append(layer)
        calls.append(Call(layer, (name, 0), [argument], {}))
        return Reference(name, 0, 0)

    def encoded(name: str, source: Reference, mode: str, settings: dict[str, Any]) -> Reference:
        count = next((settings[key] for key in _CARDINALITIES if settings.get(key)), None)
        if mode != "one_hot" or count is None:
            return source
        encoder = Layer(
            f"{name}_encoder", "CategoryEncoding", {"num_tokens": count, "output_mode": "multi_hot"}
        )
        return call(encoder, source)

    inputs = {name: Reference(name, 0, 0) for name in sorted(features)}
    preprocessed, results, crossed = {}, {}, {}
    for name, feature in features.items():
        preprocessor = parse(feature["preprocessor"])
        preprocessed[name] = call(preprocessor, inputs[name])
        results[name] = encoded(name, preprocessed[name], feature["output_mode"], preprocessor.settings)
    for entry in space.settings.pop("crosses") or ():
        cross = entry["config"]
        names = cross["feature_names"]
        name = "_X_".join(names)
        crosser = Layer(name, "HashedCrossing", {"num_bins": cross["crossing_dim"]})
        source = call(crosser, [preprocessed[each] for each in names])
        crossed[name] = encoded(name, source, cross["output_mode"], crosser.settings)

    if space.settings["output_mode"] == "concat":
        parts = [group[name] for group in (results, crossed) for name in sorted(group)]
        outputs = {"features": call(Layer("features_concat", "TFDConcat", {"axis": -1}), parts)}
    else:
        outputs = dict(sorted((results | crossed).items()))
    declared = {name: {"batch_shape": [None, 1], "dtype": features[name]["dtype"]} for name in inputs}
    space.wiring = Wiring(inputs, calls, outputs, declared)
