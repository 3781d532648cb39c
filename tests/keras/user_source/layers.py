"""A user's source, which runs on Keras 2, on Keras 3 and on Kernlet's stand-ins."""

import tensorflow as tf
from blocks import Scale
from tensorflow import keras
from tensorflow.keras import layers

OPTIMIZER = keras.optimizers.Adam(1e-3)


class Report(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        print(logs)


@keras.utils.register_keras_serializable("Mine", name="bent")
def bend(x):
    return x + tf.sin(x)


class Pictures(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.z = layers.Conv2D(3, 3, padding="SAME", activation=tf.nn.gelu, kernel_regularizer="l2")
        self.a = layers.Conv2D(3, (3, 3), padding="same", activation=bend)
        self.steps = [
            layers.ZeroPadding2D(1),
            layers.SeparableConv2D(4, 2, 2),
            layers.BatchNormalization(),
            layers.LeakyReLU(0.1),
            layers.UpSampling2D(),
            layers.Cropping2D(((0, 1), 1)),
            layers.DepthwiseConv2D(2, use_bias=False),
            layers.Conv2DTranspose(2, 3, strides=2),
            layers.MaxPool2D(),
            layers.AveragePooling2D(2, 1, "same"),
            layers.PReLU(shared_axes=[1, 2]),
        ]

    def call(self, x, training=None):
        x = layers.add([self.z(x), self.a(x)])
        for step in self.steps:
            x = step(x)
        _, height, width, channels = x.shape.as_list()
        return tf.reshape(x, (-1, height * width, channels))


class Interleaved(layers.Layer):
    """Keras 2 lists the weights of one list and then the other's. Keras 3 lists them as they were added."""

    def __init__(self, depth=2, **kwargs):
        super().__init__(**kwargs)
        self.depth, self.ups, self.downs = depth, [], []
        for _ in range(depth):
            self.ups.append(layers.Dense(4, activation="tanh"))
            self.downs.append(layers.Dense(4))
        self.frozen = layers.Dense(4, trainable=False)
        self.scale = Scale()
        self.again = self.ups[0]

    def build(self, input_shape):
        self.mix = self.add_weight(name="mix", shape=(), initializer=keras.initializers.Constant(0.5))

    def call(self, x):
        for up, down in zip(self.ups, self.downs, strict=True):
            x += down(up(x)) * self.mix
        return self.scale(self.frozen(self.again(x)))

    def get_config(self):
        return {**super().get_config(), "depth": self.depth}


class Reader(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.words = layers.Embedding(9, 4, mask_zero=True)
        self.attention = layers.MultiHeadAttention(num_heads=2, key_dim=3)
        self.norm = layers.LayerNormalization()
        self.both = layers.Bidirectional(layers.GRU(2, return_sequences=True))
        self.head = keras.Sequential([layers.Dense(4, "relu"), layers.Dropout(0.5), layers.Dense(4)])

    def call(self, ids):
        x = self.both(self.words(ids))
        return self.norm(self.attention(x * 1, x * 2)) + self.head(x * 1)

    def compute_mask(self, ids, mask=None):
        return self.both.compute_mask(self.words(ids), self.words.compute_mask(ids))


class Named(layers.Layer):
    """Its layers have one shape, and Keras lists them in another order than its attributes."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.late = None
        self.by_name = {name: layers.Dense(4, name=name) for name in ("second", "first")}
        self.squash = layers.Activation("tanh")

    def build(self, input_shape):
        self.late = layers.Dense(4, name="late")
        self.known_axes = sum(extent is not None for extent in input_shape)

    def call(self, x, **kwargs):
        x = self.by_name["second"](self.squash.call(self.by_name["first"](x * 1)))
        return self.late(x) * self.known_axes + len(kwargs)

    def compute_mask(self, inputs, mask=None):
        return super().compute_mask(inputs, mask)


class Pooled(layers.Layer):
    def call(self, x, mask=None):
        shares = tf.cast(mask, x.dtype)[..., tf.newaxis]
        return tf.reduce_sum(x * shares, 1) / tf.reduce_sum(shares, 1)

    def compute_mask(self, inputs, mask=None):
        return None


class Cell(layers.Layer):
    """Its output is neither of its states."""

    state_size, output_size = [2, 3], 5

    def build(self, input_shape):
        self.kernel = self.add_weight(name="kernel", shape=(input_shape[-1] + 5, 5))

    def call(self, x, states):
        drive = tf.tanh(tf.concat([x, *states], -1) @ self.kernel)
        return 2 * drive, [drive[:, :2], drive[:, 2:] - states[1]]


class Whole(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.start = layers.Conv1D(4, 2)
        self.blocks = [layers.Conv1D(4, 1), Interleaved()]
        self.tail = layers.Conv1D(4, 1)
        self.named = {"last": layers.Dense(2)}

    def call(self, x, training=False):
        x = self.start(x)
        for block in self.blocks:
            x = block(x)
        return self.named["last"](self.tail(x)), tf.reduce_max(x, axis=1)

    def train_step(self, data):
        with tf.GradientTape():
            return {}

    def get_config(self):
        return {}


class Causal(layers.Conv1D):
    """It only fixes some settings, and passes on a mask."""

    def __init__(self, filters, **kwargs):
        super().__init__(filters, **kwargs | {"kernel_size": 2, "padding": "causal"})
        self.supports_masking = True


class Louder(layers.GRU):
    def call(self, sequences, initial_state=None, mask=None, training=None):
        return 2 * super().call(sequences, mask=mask, training=training)


class Standardized(layers.Dense):
    def call(self, x):
        assert isinstance(x, tf.Tensor)
        return self.activation(x @ (self.kernel - tf.reduce_mean(self.kernel)) + self.bias) / self.units


class Shifted(layers.Dropout):
    """Keras 3 does not save the variable of TensorFlow."""

    def build(self, input_shape):
        self.gain = tf.Variable(tf.fill([input_shape[-1]], 3.0), name="gain")
        self.shift = self.add_weight(name="shift", shape=input_shape[-1:])

    def call(self, x, training=None):
        return super().call(x, training) * self.gain + self.shift


class HalvedCell(layers.LSTMCell):
    def call(self, x, states, training=False):
        y, (memory, carry) = super().call(x, states, training)
        return y, [memory, carry / 2]


class StartedCell(Cell):
    def get_initial_state(self, inputs=None, batch_size=None, dtype=None):
        return [tf.zeros((batch_size, size)) for size in self.state_size]


class Scoped(layers.Layer):
    def build(self, input_shape):
        self.norms = [layers.LayerNormalization(), layers.LayerNormalization()]
        for at, norm in enumerate(self.norms):
            with tf.name_scope(f"norm_{at}"):
                norm.build(input_shape)

    def call(self, x):
        return self.norms[1](tf.tanh(self.norms[0](x)))


class Blocks(layers.Layer):
    """Each of them has the same scopes."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.one, self.other = Scoped(), Scoped()

    def call(self, x):
        return self.other(self.one(x))
