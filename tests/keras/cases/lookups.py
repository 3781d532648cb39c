"""IntegerLookup's weights and hashes, and enough texts for TextVectorization to take them in bulk."""

from tests.keras.cases import saved_as
from tests.keras.cases.text import TEXTS, WORDS, strings

CODES = [0, 1, -1, 7, 2**40, -(2**63), 3, 2, 7]
INPUTS = {
    "codes": [[CODES[(row + step * step) % 9] for step in range(4)] for row in range(9)],
    "many": [[f"{TEXTS[row % 6]} {TEXTS[row % 5]}"] for row in range(90)],
}


def weighted_codes(keras, layers):
    codes = keras.Input((4,), dtype="int64", name="codes")
    weighted = {"output_mode": "tf_idf", "idf_weights": [0.25, 1.5, 0.7]}
    settings = [
        {"vocabulary": [7, 2**40, 1]},
        {"vocabulary": [-1, 7, 3]},
        {"vocabulary": [7, 3, 1], "num_oov_indices": 2, "mask_token": 0},
        {"vocabulary": [7, 3, 1], "max_tokens": 6, "pad_to_max_tokens": True},
    ]
    return codes, [layers.IntegerLookup(**setting, **weighted)(codes) for setting in settings]


@saved_as(".keras")
def adapted_weights(keras, layers):
    codes = keras.Input((4,), dtype="int64", name="codes")
    lookup = layers.IntegerLookup(output_mode="tf_idf", num_oov_indices=2)
    lookup.adapt([[7, 3], [7, 1], [2, 7], [1, 5]])
    return codes, lookup(codes)


def hashed_codes(keras, layers):
    codes = keras.Input((4,), dtype="int64", name="codes")
    hashed = {"vocabulary": [7, 3], "num_oov_indices": 50, "oov_method": "farmhash"}
    settings = [{}, {"mask_token": 0}, {"salt": [1, 2]}, {"output_mode": "count", "salt": 5}]
    return codes, [layers.IntegerLookup(**setting, **hashed)(codes) for setting in settings]


def many_texts(keras, layers):
    many = strings(keras, "many")
    settings = [
        {},
        {"ngrams": (2, 1), "output_sequence_length": 7},
        {"split": "character", "standardize": "lower"},
        {"split": "character", "ngrams": 2, "output_mode": "count"},
        {"ngrams": 2, "output_mode": "multi_hot"},
    ]
    words = [*WORDS, "a t", "catsand\x1cdogs\xa0too", "and\x1cdogs\xa0too the"]
    return many, [layers.TextVectorization(vocabulary=words, **setting)(many) for setting in settings]


CASES = [weighted_codes, adapted_weights, many_texts]
KERAS_3_CASES = [hashed_codes]
