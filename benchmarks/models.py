"""The Keras models, with seeded weights under which a wrong kernel gives a wrong answer.

Keras's own initial weights would not do. Biases are zero and batch norm is the identity, so skipping
either goes unnoticed, and a deep network's activations die out, leaving one output for every input.
"""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
from keras import layers

from benchmarks import architectures
from benchmarks.cases import FREE_EXTENTS, OWN_MODELS, TOLERANCE, Array, Case, relative_error, save_arrays

SEED = 0
CALIBRATION_BATCH = 16
# Spreads a softmax over orders of magnitude without giving one class all of it.
LOGIT_DEVIATION = 1.5


def mlp() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((784,)),
            layers.Dense(256, activation="relu"),
            layers.Dense(128, activation="relu"),
            layers.Dense(10, activation="softmax"),
        ]
    )


def small_cnn() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dense(10, activation="softmax"),
        ]
    )


def lstm(length: int | None = 100) -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((length, 64)),
            layers.Bidirectional(layers.LSTM(128, return_sequences=True)),
            layers.LSTM(64),
            layers.Dense(4),
        ]
    )


def unet() -> keras.Model:
    def convolve_twice(x: keras.KerasTensor, filters: int) -> keras.KerasTensor:
        for _ in range(2):
            x = layers.Conv2D(filters, 3, padding="same", activation="relu")(x)
        return x

    x = picture = keras.Input((None, None, 3))
    skips = {}
    for filters in (32, 64, 128, 256):
        skips[filters] = convolve_twice(x, filters)
        x = layers.MaxPooling2D()(skips[filters])
    x = convolve_twice(x, 512)
    for filters, skip in reversed(skips.items()):
        x = layers.Conv2DTranspose(filters, 2, strides=2)(x)
        x = convolve_twice(layers.Concatenate()([x, skip]), filters)
    return keras.Model(picture, layers.Conv2D(1, 1, activation="sigmoid")(x))


@dataclass(frozen=True)
class Recipe:
    create: Callable[[], keras.Model]
    pixel_range: tuple[float, float] | None = None


RECIPES = {
    "mobilenet_v2": Recipe(lambda: keras.applications.MobileNetV2(weights=None), (-1, 1)),
    "resnet50": Recipe(lambda: keras.applications.ResNet50(weights=None), (-128, 128)),
    "efficientnet_b0": Recipe(lambda: keras.applications.EfficientNetB0(weights=None), (0, 255)),
    "inception_v3": Recipe(lambda: keras.applications.InceptionV3(weights=None), (-1, 1)),
    "nasnet_mobile": Recipe(lambda: keras.applications.NASNetMobile(weights=None), (-1, 1)),
    "convnext_tiny": Recipe(lambda: keras.applications.ConvNeXtTiny(weights=None), (0, 255)),
    "densenet121": Recipe(lambda: keras.applications.DenseNet121(weights=None), (-2, 2)),
    "mobilenet_v3_small": Recipe(
        lambda: keras.applications.MobileNetV3Small((224, 224, 3), weights=None), (0, 255)
    ),
    "efficientnet_v2_b0": Recipe(lambda: keras.applications.EfficientNetV2B0(weights=None), (0, 255)),
    "resnet50_v2": Recipe(lambda: keras.applications.ResNet50V2(weights=None), (-1, 1)),
    "xception": Recipe(lambda: keras.applications.Xception(weights=None), (-1, 1)),
    "mlp": Recipe(mlp),
    "lstm": Recipe(lstm),
    "transformer": Recipe(lambda: architectures.encoder(128, 256, 4, 4)),
    "small_cnn": Recipe(small_cnn),
    "free_lstm": Recipe(lambda: lstm(None)),
    "free_transformer": Recipe(lambda: architectures.encoder(None, 256, 4, 4)),
    "unet": Recipe(unet),
    "bert_128": Recipe(lambda: architectures.encoder(128, 768, 12, 12)),
    "bert_512": Recipe(lambda: architectures.encoder(512, 768, 12, 12)),
    "vit": Recipe(architectures.vit, (-1, 1)),
    "attention_4096": Recipe(architectures.attention),
    "decoder": Recipe(lambda: architectures.encoder(512, 128, 4, 2, norm_first=True, is_causal=True)),
}
RECIPES |= {
    case.model: Recipe(getattr(architectures, case.model))
    for case in map(Case, OWN_MODELS)
    if case.model not in RECIPES
}


def build(case: Case) -> None:
    """Save the model, an input for each of its sizes, and Keras's outputs for them."""
    recipe, random = RECIPES[case.model], np.random.default_rng(SEED)
    keras.backend.clear_session()
    model = recipe.create()
    seed_weights(model, random)
    *middle, channels = model.input_shape[1:]
    shapes = [(*extents, channels) for extents in FREE_EXTENTS.get(case.model, [middle])]
    calibration = draw_inputs(shapes[0], recipe, random, CALIBRATION_BATCH)
    calibrate_batch_norm(model, calibration)
    calibrate_softmax(model, calibration)

    case.folder.mkdir(parents=True, exist_ok=True)
    model.save(case.keras_file)
    # The answer must be the file's, since that is all the engines see.
    model = keras.saving.load_model(case.keras_file)
    x, other = np.split(draw_inputs(shapes[-1], recipe, random, 2), 2)
    inputs, expected = [x], [checked_output(model, x, other, random)]
    if case.batch > 1 or len(shapes) > 1:
        inputs = [draw_inputs(shape, recipe, random, case.batch) for shape in shapes]
        expected = [np.asarray(model(x)) for x in inputs]
    save_arrays(case.input_file, inputs)
    save_arrays(case.expected_file, expected)  # Last, because it marks the build as complete.


def draw_inputs(shape: tuple[int, ...], recipe: Recipe, random: np.random.Generator, count: int) -> Array:
    if recipe.pixel_range is None:
        return random.standard_normal((count, *shape), dtype=np.float32)
    # White noise all looks the same after global pooling, so vary the grain, the contrast and the tint.
    size = shape[0]
    pictures = np.zeros((count, size, size, 3))
    for patch in (1, 2, 4, 8, 16, 32, 56, 112):
        side = -(-size // patch)
        contrast = random.uniform(0.1, 0.4, (count, 1, 1, 1))
        grain = random.normal(0, contrast, (count, side, side, 3)).repeat(patch, 1).repeat(patch, 2)
        pictures += grain[:, :size, :size]
    pictures *= random.uniform(0.3, 1.5, (count, 1, 1, 1))
    pictures += random.normal(0, 0.3, (count, 1, 1, 3))
    return np.interp(np.tanh(pictures), (-1, 1), recipe.pixel_range).astype(np.float32)


def seed_weights(model: keras.Model, random: np.random.Generator) -> None:
    summed = {id(x) for layer in model.layers if isinstance(layer, layers.Add) for x in layer.input}
    for layer in model.layers:
        if isinstance(layer, layers.Normalization) and layer.weights:
            layer.set_weights([random.uniform(0.4, 0.5, 3), random.uniform(0.05, 0.1, 3), np.array(0)])
            layer.finalize_state()
            continue
        for weight in layer.trainable_weights:
            weight.assign(draw_weight(layer, weight, random).astype(np.float32))
        # A deep random network is chaotic, and magnifies rounding errors, unless its residual branches
        # are small and most of its ReLUs are on.
        if isinstance(layer, layers.BatchNormalization):
            if id(layer.output) in summed:
                layer.gamma.assign(layer.gamma / 2)
            else:
                layer.beta.assign(layer.beta + 0.7)


def draw_weight(layer: keras.Layer, weight: keras.Variable, random: np.random.Generator) -> np.ndarray:
    shape = tuple(weight.shape)
    if weight.name == "gamma":
        return random.uniform(0.5, 1.5, shape)
    if weight.name == "beta":
        return random.normal(0, 0.3, shape)
    if weight.name == "bias":
        values = random.normal(0, 0.1, shape)
        if "lstm_cell" in weight.path:
            # Open forget gates, so that early steps still count in the last one.
            np.split(values, 4)[1][:] += 3
        return values
    # At full strength, a dozen layers of attention average all tokens into one.
    strength = 0.3 if "attention_output" in weight.path else 1
    return random.normal(0, strength * fan_in(layer, weight) ** -0.5, shape)


def fan_in(layer: keras.Layer, kernel: keras.Variable) -> int:
    """How many products make one output."""
    if isinstance(layer, layers.DepthwiseConv2D) or kernel.name == "depthwise_kernel":
        return int(np.prod(kernel.shape[:2]))
    if isinstance(layer, layers.Conv2DTranspose):
        return int(np.prod(kernel.shape[:2]) // np.prod(layer.strides) * kernel.shape[-1])
    if isinstance(layer, layers.MultiHeadAttention) and "attention_output" not in kernel.path:
        return int(kernel.shape[0])
    return int(np.prod(kernel.shape[:-1]))


def calibrate_batch_norm(model: keras.Model, batch: Array) -> None:
    """Give each batch norm the statistics of what reaches it, as training would."""
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    settings = [(layer, "momentum", layer.momentum) for layer in norms]
    settings += [(layer, "rate", layer.rate) for layer in model.layers if isinstance(layer, layers.Dropout)]
    for layer, name, _ in settings:
        setattr(layer, name, 0.0)
    model(batch, training=True)
    for layer, name, value in settings:
        setattr(layer, name, value)


def calibrate_softmax(model: keras.Model, batch: Array) -> None:
    """Centre and scale the logits, so that the input decides which class wins."""
    head = model.layers[-1]
    if getattr(head, "activation", None) is not keras.activations.softmax:
        return
    head = next(layer for layer in reversed(model.layers) if layer.weights)  # MobileNetV3's is a conv
    kernel, bias = head.get_weights()
    features = np.asarray(keras.Model(model.inputs[0], head.input)(batch))
    logits = features.reshape(len(batch), -1) @ kernel.reshape(-1, len(bias))
    scale = LOGIT_DEVIATION / (logits - logits.mean(axis=0)).std()
    head.set_weights([kernel * scale, bias - logits.mean(axis=0) * scale])


def checked_output(model: keras.Model, x: Array, other: Array, random: np.random.Generator) -> Array:
    """Keras's output for `x`, once it is shown that matching it to the tolerance means something."""
    activations = keras.Model(model.inputs[0], [layer.output for layer in model.layers])(x)
    for layer, activation in zip(model.layers, activations, strict=True):
        sizes = np.abs(np.asarray(activation))
        if not 1e-3 < sizes.max() < 1e3:
            raise ValueError(f"activations die or explode: the largest in {layer.name} is {sizes.max():.1e}")
        if sizes[sizes > 0].min() < np.finfo(np.float32).smallest_normal:
            raise ValueError(f"{layer.name} gives denormals, which would slow some engines and not others")

    expected = np.asarray(model(x))
    difference = relative_error(np.asarray(model(other)), expected)
    if not difference > 500 * TOLERANCE:
        raise ValueError(f"the output hardly depends on the input: two inputs differ by {difference:.1e}")
    if np.isclose(expected.sum(), 1) and not 2 / expected.size < expected.max() < 0.9:
        raise ValueError(f"the softmax is flat or saturated: its largest value is {expected.max():.3f}")
    # Moving each input to a neighbouring float changes every later rounding, as another engine would.
    nudged = np.nextafter(x, random.choice(np.float32([-np.inf, np.inf]), x.shape))
    noise = relative_error(np.asarray(model(nudged)), expected)
    if not noise < TOLERANCE / 5:
        raise ValueError(f"float32 rounding alone moves Keras's output by {noise:.1e}")
    print(f"Another input moves the output by {difference:.1e}, and rounding by {noise:.1e}.")
    return expected
