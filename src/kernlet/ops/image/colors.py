"""Between red, green and blue, and hue, saturation and value. A hue is a fraction of a turn."""

from kernlet.engine.tensor import Tensor
from kernlet.ops import math, reductions, shapes


def rgb_to_hsv(x: Tensor) -> Tensor:
    red, green, blue = shapes.unstack(x, axis=-1)
    value = reductions.max(x, -1)
    spread = value - reductions.min(x, -1)
    sixths = math.where(
        red == value,
        (green - blue) / spread,
        math.where(green == value, (blue - red) / spread + 2, (red - green) / spread + 4),
    )
    hue = math.where(spread > 0, math.where(sixths < 0, sixths + 6, sixths) / 6, 0)
    return shapes.stack([hue, math.where(value > 0, spread / value, 0), value], -1)


def hsv_to_rgb(x: Tensor) -> Tensor:
    hue, saturation, value = shapes.unstack(x[..., None], axis=-2)
    return (1 - saturation + saturation * pure_color(hue)) * value


def pure_color(hue: Tensor) -> Tensor:
    """The last axis goes from one hue to three channels, of which the least is 0 and the largest 1."""
    sixths = 6 * hue
    return math.clip(shapes.concat([abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)], -1), 0, 1)
