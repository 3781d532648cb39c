"""Layers that alter pictures only in training. RandomCrop, which changes their size, is in images.py."""

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.precision import as_floatx
from kernlet.formats.keras.registry import layer

SHARED = "data_format bounding_box_format value_range factor interpolation fill_mode fill_value"
# Each with its other settings. All cast the picture to floats.
CASTING = {
    "AugMix": "num_chains chain_depth alpha all_ops",
    "CutMix": "",
    "Equalization": "bins",
    "MaxNumBoundingBoxes": "max_number",
    "MixUp": "alpha",
    "Mosaic": "offset",
    "RandAugment": "num_ops",
    "RandomBrightness": "",
    "RandomColorDegeneration": "",
    "RandomColorJitter": "brightness_factor contrast_factor saturation_factor hue_factor",
    "RandomContrast": "",
    "RandomElasticTransform": "scale",
    "RandomErasing": "scale",
    "RandomFlip": "mode",
    "RandomGaussianBlur": "kernel_size sigma",
    "RandomGrayscale": "",
    "RandomHue": "",
    "RandomInvert": "",
    "RandomPerspective": "scale",
    "RandomPosterization": "",
    "RandomRotation": "",
    "RandomSaturation": "",
    "RandomSharpness": "",
    "RandomShear": "x_factor y_factor",
    "RandomTranslation": "height_factor width_factor",
    "RandomZoom": "height_factor width_factor",
    "Solarization": "addition_factor threshold_factor",
}


def cast(x: Tensor) -> Tensor:
    return as_floatx(x)


@layer("RandomHeight", "RandomWidth", ignores=SHARED.split(), uses_training=True, casts_integers=True)
def unchanged(x: Tensor) -> Tensor:
    return x


for _kind, _settings in CASTING.items():
    layer(_kind, ignores=f"{SHARED} {_settings}".split(), uses_training=True, casts_integers=True)(cast)
