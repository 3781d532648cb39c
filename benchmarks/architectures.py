"""Models of the kinds that people write themselves, for pictures, sound, sequences and tables."""

import keras
from keras import layers

Tensor = keras.KerasTensor


def encoder_block(x: Tensor, heads: int, *, norm_first: bool = False, is_causal: bool = False) -> Tensor:
    width = x.shape[-1]

    def attend(x: Tensor) -> Tensor:
        return layers.MultiHeadAttention(heads, width // heads)(x, x, use_causal_mask=is_causal)

    def feed_forward(x: Tensor) -> Tensor:
        return layers.Dense(width)(layers.Dense(4 * width, activation="gelu")(x))

    for branch in attend, feed_forward:
        norm = layers.LayerNormalization()
        x = layers.Add()([x, branch(norm(x))]) if norm_first else norm(layers.Add()([x, branch(x)]))
    return x


def encoder(length: int | None, width: int, heads: int, blocks: int, **options: bool) -> keras.Model:
    x = tokens = keras.Input((length, width))
    for _ in range(blocks):
        x = encoder_block(x, heads, **options)
    return keras.Model(tokens, x)


def vit() -> keras.Model:
    """ViT-S/16 with mean pooling, and without its learned positions, which cost one addition."""
    picture = keras.Input((224, 224, 3))
    x = layers.Reshape((196, 384))(layers.Conv2D(384, 16, strides=16)(picture))
    for _ in range(12):
        x = encoder_block(x, 6, norm_first=True)
    x = layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x))
    return keras.Model(picture, layers.Dense(1000, activation="softmax")(x))


def attention() -> keras.Model:
    x = keras.Input((4096, 512))
    return keras.Model(x, layers.MultiHeadAttention(8, 64)(x, x))


def _stack(shape: tuple[int, ...], *steps: keras.Layer | list[keras.Layer]) -> keras.Model:
    flat = [layer for step in steps for layer in (step if isinstance(step, list) else [step])]
    return keras.Sequential([keras.Input(shape), *flat])


def _normalized(conv: keras.Layer) -> list[keras.Layer]:
    return [conv, layers.BatchNormalization(), layers.ReLU()]


def _conv(filters: int, size: int = 3, **options: int) -> keras.Layer:
    return layers.Conv2D(filters, size, padding="same", activation="relu", **options)


def _classes(count: int) -> keras.Layer:
    return layers.Dense(count, activation="softmax")


def cifar_cnn() -> keras.Model:
    stages = ([_conv(filters), _conv(filters), layers.MaxPooling2D()] for filters in (32, 64, 128))
    return _stack((32, 32, 3), *stages, layers.Flatten(), layers.Dense(128, activation="relu"), _classes(100))


def photo_cnn() -> keras.Model:
    stages = ([layers.Conv2D(n, 3, activation="relu"), layers.MaxPooling2D()] for n in (32, 64, 128, 128))
    return _stack((150, 150, 3), *stages, layers.Flatten(), layers.Dense(512, activation="relu"), _classes(5))


def five_by_five() -> keras.Model:
    stages = (
        [*_normalized(layers.Conv2D(n, 5, padding="same")), layers.MaxPooling2D()] for n in (32, 64, 128)
    )
    return _stack((96, 96, 1), *stages, layers.GlobalAveragePooling2D(), _classes(7))


def upsampling_unet() -> keras.Model:
    x = picture = keras.Input((128, 128, 3))
    skips = {}
    for filters in (16, 32, 64):
        skips[filters] = _conv(filters)(_conv(filters)(x))
        x = layers.MaxPooling2D()(skips[filters])
    x = _conv(128)(_conv(128)(x))
    for filters, skip in reversed(skips.items()):
        x = _conv(filters)(_conv(filters)(layers.Concatenate()([layers.UpSampling2D()(x), skip])))
    return keras.Model(picture, layers.Conv2D(1, 1, activation="sigmoid")(x))


def autoencoder() -> keras.Model:
    down = ([_conv(filters), layers.MaxPooling2D()] for filters in (32, 64))
    up = ([_conv(filters), layers.UpSampling2D()] for filters in (64, 32))
    return _stack((64, 64, 3), *down, *up, layers.Conv2D(3, 3, padding="same", activation="sigmoid"))


def generator() -> keras.Model:
    up = (_normalized(layers.Conv2DTranspose(n, 4, strides=2, padding="same")) for n in (128, 64, 32))
    last = layers.Conv2DTranspose(3, 4, strides=2, padding="same", activation="tanh")
    return _stack((100,), layers.Dense(4 * 4 * 256), layers.Reshape((4, 4, 256)), *up, last)


def dilated_cnn() -> keras.Model:
    context = (_conv(64, dilation_rate=rate) for rate in (1, 2, 4, 8))
    return _stack((64, 64, 3), _conv(64), *context, layers.Conv2D(8, 1))


def volume_cnn() -> keras.Model:
    stages = (
        [layers.Conv3D(filters, 3, padding="same", activation="relu"), layers.MaxPooling3D()]
        for filters in (16, 32, 64)
    )
    return _stack((32, 32, 32, 1), *stages, layers.Flatten(), _classes(16))


def waveform_cnn() -> keras.Model:
    """M5, of Dai et al. 2016."""
    first = [*_normalized(layers.Conv1D(128, 80, strides=4)), layers.MaxPooling1D(4)]
    stages = ([*_normalized(layers.Conv1D(n, 3)), layers.MaxPooling1D(4)] for n in (128, 256, 512))
    return _stack((16000, 1), first, *stages, layers.GlobalAveragePooling1D(), _classes(35))


def crnn() -> keras.Model:
    stages = (
        [*_normalized(layers.Conv2D(n, 3, padding="same")), layers.MaxPooling2D((1, 2))] for n in (32, 64, 64)
    )
    recurrent = layers.Bidirectional(layers.GRU(64))
    return _stack((100, 40, 1), *stages, layers.Reshape((100, 320)), recurrent, _classes(12))


def tcn() -> keras.Model:
    series = keras.Input((1024, 8))
    x = layers.Conv1D(64, 1)(series)
    for rate in (1, 2, 4, 8, 16):
        branch = x
        for _ in range(2):
            branch = layers.Conv1D(64, 3, padding="causal", dilation_rate=rate, activation="relu")(branch)
        x = layers.Add()([x, branch])
    return keras.Model(series, layers.Dense(1)(x))


def text_cnn() -> keras.Model:
    words = keras.Input((400, 128))
    found = [layers.GlobalMaxPooling1D()(layers.Conv1D(128, n, activation="relu")(words)) for n in (3, 4, 5)]
    return keras.Model(words, _classes(4)(layers.Concatenate()(found)))


def forecaster() -> keras.Model:
    return _stack((60, 8), layers.GRU(64, return_sequences=True), layers.GRU(32), layers.Dense(12))


def table_mlp() -> keras.Model:
    hidden = ([layers.Dense(n, activation="relu"), layers.BatchNormalization()] for n in (64, 32, 16))
    return _stack((20,), *hidden, layers.Dense(1, activation="sigmoid"))


def table_autoencoder() -> keras.Model:
    return _stack((30,), *(layers.Dense(n, activation="tanh") for n in (128, 32, 128)), layers.Dense(30))
