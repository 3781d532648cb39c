"""Strings: vectorised, looked up, hashed and crossed."""

import numpy as np

from tests.keras.cases import is_keras_3, saved_as

TEXTS = [
    "The cat sat on the mat.",
    "Ein Bär, ein BÄR! ÉCOLE",
    "dogs & cats:\tit's\x0braining\r\n  cats\x0cand\x1cdogs\xa0too",
    "猫 が いる 🐈",
    "",
    " ?! ",
    "[UNK] the\0cat the the <br />",
    "~`!@#$%^&*()_+-={}[]|\\:;\"'<>,.?/cat",
]
WORDS = ["the", "cat", "bär", "猫", "cats", "the cat", "t", "ä", " ", "The"]
TOWNS = ["Oslo", "Köln", "", "東京", "oslo", "?", "[UNK]", "Oslo"]
INPUTS = {
    "text": [[text] for text in TEXTS],
    "flat_text": TEXTS,
    "town": [[town] for town in TOWNS],
    "towns": [[TOWNS[(row + step * step) % 8] for step in range(3)] for row in range(8)],
    "code": [[0], [1], [-1], [7], [2**40], [-(2**63)], [3], [2]],
    "amount": [[0.0], [1.5], [-1.5], [-0.5], [3e9], [2.0], [2.5], [7.0]],
}
# Each branch of the hashes, at both its ends.
HASHED = [
    bytes((place * 37 + size) % 255 + 1 for place in range(size)) for size in [*range(70), 127, 128, 129, 300]
]
BROKEN = [b"a\xff\xc3t\xe2\x82t", b"\xed\xa0\x80T\xc0\x80! \xf4\x90\x80\x80 cat", b"cat\0", b"cat"]


def strings(keras, name, shape=(1,)):
    return keras.Input(shape, dtype="string", name=name)


def adapted(layer, data):
    layer.adapt(np.array(data, object))
    return layer


def vectorized(keras, layers):
    text, flat, towns = strings(keras, "text"), strings(keras, "flat_text", ()), strings(keras, "towns", (3,))

    def vectorizer(**settings):
        return layers.TextVectorization(vocabulary=WORDS, **settings)

    outputs = [
        vectorizer(standardize=standardize, output_sequence_length=5)(text)
        for standardize in (None, "lower", "strip_punctuation", "lower_and_strip_punctuation")
    ]
    outputs += [
        vectorizer(split="character", output_sequence_length=30)(flat),
        vectorizer(ngrams=(2, 1), output_sequence_length=9)(text),
        vectorizer(ngrams=3, output_mode="count")(flat),
        vectorizer(output_mode="multi_hot", max_tokens=14, pad_to_max_tokens=True)(text),
        layers.TextVectorization(vocabulary=["", "[UNK]", "cat"], output_sequence_length=2)(text),
    ]
    unsplit = [{}, {"ngrams": 2}, {"output_sequence_length": 5}, {"output_mode": "count", "ngrams": 2}]
    outputs += [
        layers.TextVectorization(vocabulary=["oslo", "köln", "oslo köln"], split=None, **settings)(towns)
        for settings in [*unsplit, {"output_mode": "multi_hot"}]
    ]
    return [text, flat, towns], outputs


def weighted_terms(keras, layers):
    text, towns = strings(keras, "text"), strings(keras, "towns", (3,))
    weighted = {"output_mode": "tf_idf", "idf_weights": [0.25, 1.5, 0.7]}
    return [text, towns], [
        layers.TextVectorization(vocabulary=WORDS[:3], **weighted)(text),
        layers.TextVectorization(vocabulary=WORDS[:3], max_tokens=6, pad_to_max_tokens=True, **weighted)(
            text
        ),
        layers.StringLookup(vocabulary=["[UNK]", "Oslo", "東京"], **weighted)(towns),
    ]


def any_width(keras, layers):
    """The padding counts in the average, so a sample's result depends on its batch."""
    text, town = strings(keras, "text"), strings(keras, "town")
    shared = layers.TextVectorization(vocabulary=WORDS, ngrams=2)
    ids = shared(text)
    masked = layers.LSTM(2)(layers.Embedding(12, 3, mask_zero=True)(ids))
    return [text, town], [
        ids,
        shared(town),
        layers.GlobalAveragePooling1D()(layers.Embedding(12, 3)(ids)),
        masked,
    ]


@saved_as(".keras")
def adapted_text(keras, layers):
    text, town = strings(keras, "text"), strings(keras, "town")
    corpus = [line for line in TEXTS if "\0" not in line]
    vectorizers = [
        {"output_sequence_length": 6, "max_tokens": 12},
        {"output_mode": "tf_idf", "ngrams": 2},
        {"output_mode": "tf_idf", "max_tokens": 40, "pad_to_max_tokens": True},
        {"output_mode": "count", "split": "character"},
    ]
    return [text, town], [
        *(adapted(layers.TextVectorization(**settings), corpus)(text) for settings in vectorizers),
        layers.StringLookup(vocabulary=["Oslo"])(town),
        adapted(layers.StringLookup(num_oov_indices=2), TOWNS[:4])(town),
        adapted(layers.StringLookup(mask_token="", output_mode="one_hot"), TOWNS[:4])(town),
    ]


def text_classifier(keras, layers):
    vectorizer = layers.TextVectorization(vocabulary=WORDS, output_sequence_length=6)
    stack = [layers.Embedding(12, 4), layers.GlobalAveragePooling1D(), layers.Dense(3, activation="softmax")]
    return keras.Sequential([strings(keras, "text"), vectorizer, *stack])


def looked_up(keras, layers):
    town, towns = strings(keras, "town"), strings(keras, "towns", (3,))
    code = keras.Input((1,), dtype="int64", name="code")

    def lookup(**settings):
        return layers.StringLookup(vocabulary=["Köln", "Oslo"], **settings)

    outputs = [
        lookup()(towns),
        lookup(num_oov_indices=5, mask_token="")(towns),
        lookup(output_mode="one_hot", mask_token="?")(town),
        lookup(output_mode="multi_hot", num_oov_indices=3, max_tokens=7, pad_to_max_tokens=True)(towns),
        lookup(output_mode="count", mask_token="")(towns),
        lookup(invert=True)(code),
        lookup(invert=True, mask_token="-", oov_token="¿", num_oov_indices=2)(code),
    ]
    if is_keras_3(keras):
        outputs += [lookup(num_oov_indices=50, salt=[3, 4])(towns), lookup(output_mode="one_hot")(towns)]
    return [town, towns, code], outputs


def hashed(keras, layers):
    town, towns = strings(keras, "town"), strings(keras, "towns", (3,))
    code, amount = keras.Input((1,), dtype="int64", name="code"), keras.Input((1,), name="amount")
    outputs = [
        layers.Hashing(1000)(towns),
        layers.Hashing(2**40, salt=7)(towns),
        layers.Hashing(5, mask_value="", salt=[1, 2])(towns),
        layers.Hashing(1, mask_value="")(town),
        layers.Hashing(1000, mask_value=7)(code),
        layers.Hashing(4, output_mode="one_hot")(town),
        layers.Hashing(4, output_mode="count")(towns),
        layers.Hashing(4, output_mode="multi_hot")(towns),
        layers.HashedCrossing(1000)((town, code)),
        layers.HashedCrossing(5, output_mode="one_hot")((code, town)),
        layers.Hashing(1000, mask_value=2.5)(amount) if is_keras_3(keras) else layers.Dense(1)(amount),
    ]
    return [town, towns, code, amount], outputs


def feature_columns():
    columns = {
        "town": TOWNS,
        "amount": [1.5, 0.0, -2.0, 8.0, 3.0, 3.5, 1.0, 0.25],
        "rooms": [1, 2, 3, 1, 2, 9, 4, 4],
    }
    again = {"street": "town", "size": "amount", "age": "amount", "floor": "rooms", "area": "town"}
    return columns | {name: columns[source][::-1] for name, source in again.items()}


def feature_space(keras, output_mode="concat"):
    import tensorflow as tf

    space = keras.utils.FeatureSpace
    features = {
        "town": "string_categorical",
        "area": space.string_categorical(num_oov_indices=2),
        "street": space.string_hashed(5),
        "amount": "float_normalized",
        "size": space.float_discretized(3),
        "age": "float",
        "rooms": "integer_categorical",
        "floor": space.integer_hashed(4, output_mode="one_hot" if output_mode == "concat" else "int"),
    }
    built = space(
        features, crosses=[("town", "rooms"), ("size", "floor")], crossing_dim=6, output_mode=output_mode
    )
    columns = {name: column[:4] for name, column in feature_columns().items()}
    built.adapt(tf.data.Dataset.from_tensor_slices(columns))
    return built


@saved_as(".keras")
def encoded_features(keras, layers):
    space = feature_space(keras)
    return space.get_inputs(), layers.Dense(2)(space.get_encoded_features())


INPUTS |= {name: [[value] for value in feature_columns()[name]] for name in ("street", "area")}


def record_extras(keras, folder):
    import tensorflow as tf

    layers, expected = keras.layers, {}
    for mode in ("concat", "dict"):
        space = feature_space(keras, mode)
        results = space({name: tf.constant(column) for name, column in feature_columns().items()})
        named = results if mode == "dict" else {"features": results}
        expected |= {f"{mode}:{name}": np.array(array) for name, array in named.items()}
        space.save(str(folder / f"space_{mode}.keras"))

    def without_breaks(text):
        return tf.strings.regex_replace(tf.strings.lower(text), "<br />", " cat ")

    def at_commas(text):
        return tf.strings.split(text, ",")

    words = [*WORDS, "ein bär"]
    own = layers.TextVectorization(
        vocabulary=words, standardize=without_breaks, split=at_commas, output_sequence_length=3
    )
    characters = layers.TextVectorization(vocabulary=["t", "\ufffd", "a"], split="character")
    whole = layers.TextVectorization(vocabulary=WORDS)
    average = [whole, layers.Embedding(12, 3), layers.GlobalAveragePooling1D()]
    others = {
        "own_functions": ([own], [*TEXTS, "THE,,cat"]),
        "broken_characters": ([characters], BROKEN),
        "broken_words": ([whole], BROKEN),
        "fast_hashes": ([layers.Hashing(2**63 - 1)], HASHED),
        "strong_hashes": ([layers.Hashing(2**63 - 1, salt=[133, 2**62])], HASHED),
        "no_unknowns": ([layers.StringLookup(vocabulary=["Oslo"], num_oov_indices=0)], ["Oslo"]),
        "averaged": (average, TEXTS),
    }
    for name, (stack, texts) in others.items():
        model = keras.Sequential([strings(keras, "text", ()), *stack])
        expected[name] = np.array(model(tf.constant(texts)))
        model.save(str(folder / f"{name}.keras"))
    expected["averaged_in_fours"] = model.predict(tf.constant(TEXTS), batch_size=4, verbose=0)
    np.savez(folder / "text_extras.npz", **expected)


CASES = [
    vectorized,
    weighted_terms,
    any_width,
    adapted_text,
    text_classifier,
    looked_up,
    hashed,
    encoded_features,
]
