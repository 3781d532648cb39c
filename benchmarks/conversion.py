"""Turns a saved Keras model into the forms that the peers read, all with a static batch."""

import traceback
from collections.abc import Callable

import keras
import tensorflow as tf
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from benchmarks.cases import Case, describe


def freeze(model: keras.Model, batch: int) -> tf.types.experimental.ConcreteFunction:
    """The model with its weights as constants, so that batch norm can be folded into them."""
    signature = tf.TensorSpec((batch, *model.input_shape[1:]), name="x")
    function = tf.function(lambda x: model(x, training=False)).get_concrete_function(signature)
    # tf2onnx finds its fused LSTM only in a loop that is still whole.
    return convert_variables_to_constants_v2(function, lower_control_flow=False)


def to_graph(model: keras.Model, batch: int) -> bytes:
    return freeze(model, batch).graph.as_graph_def().SerializeToString()


def to_onnx(model: keras.Model, batch: int) -> bytes:
    import tf2onnx

    # TensorFlow writes GELU with Erfc, which ONNX lacks.
    for layer in model.layers:
        if getattr(layer, "activation", None) is keras.activations.gelu:
            layer.activation = lambda x: 0.5 * x * (1 + tf.math.erf(x / 2**0.5))
    function = freeze(model, batch)
    converted, _ = tf2onnx.convert.from_graph_def(
        function.graph.as_graph_def(),
        input_names=[function.inputs[0].name],
        output_names=[function.outputs[0].name],
        opset=18,
    )
    return converted.SerializeToString()


def to_tflite(model: keras.Model, batch: int) -> bytes:
    return tf.lite.TFLiteConverter.from_concrete_functions([freeze(model, batch)]).convert()


def to_unrolled_tflite(model: keras.Model, batch: int) -> bytes:
    """Without a loop, XNNPACK can take a recurrent model whole."""
    for layer in model.layers:
        if isinstance(layer, layers.Bidirectional):
            layer.forward_layer.unroll = layer.backward_layer.unroll = True
        elif isinstance(layer, layers.RNN):
            layer.unroll = True
    return to_tflite(model, batch)


CONVERTERS: dict[str, Callable[[keras.Model, int], bytes]] = {
    "pb": to_graph,
    "onnx": to_onnx,
    "tflite": to_tflite,
    "unrolled.tflite": to_unrolled_tflite,
}


def convert(case: Case, form: str) -> None:
    try:
        # Loaded afresh, because converters alter the model.
        content = CONVERTERS[form](keras.saving.load_model(case.keras_file), case.batch)
    except ImportError:
        raise  # Says nothing about the model, so it must not be remembered as its failure.
    except Exception as error:
        traceback.print_exc()
        case.failure_file(form).write_text(describe(error), encoding="utf-8")
        return
    partial = case.converted_file("partial")
    partial.write_bytes(content)
    partial.replace(case.converted_file(form))
