"""Records the cases' values and gradients in float64: from JAX, or from PyTorch for what JAX lacks.

python -m tests.gradients.record

A function here has Kernlet's arguments. Any other is the one of that name in `jax.numpy` or `jax.nn`.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import lax
from jax.scipy.ndimage import map_coordinates

from tests.gradients import cases

jax.config.update("jax_enable_x64", True)


def for_each_axis(x, steps):
    return (steps,) * (x.ndim - 2) if isinstance(steps, int) else steps


def layouts(x):
    axes = "DHW"[5 - x.ndim :]
    return f"N{axes}C", f"{axes}IO", f"N{axes}C"


def conv(x, weights, strides=1, padding="valid", dilations=1, groups=1):
    if padding == "causal":
        padding = [((weights.shape[0] - 1) * dilations, 0)]
    padding = padding.upper() if isinstance(padding, str) else padding
    strides, dilations = for_each_axis(x, strides), for_each_axis(x, dilations)
    return lax.conv_general_dilated(x, weights, strides, padding, None, dilations, layouts(x), groups)


def depthwise_conv(x, weights, **settings):
    return conv(x, weights.reshape(*weights.shape[:-2], 1, -1), groups=x.shape[-1], **settings)


def conv_transpose(x, weights, strides=1, padding="valid", dilations=1):
    strides, dilations = for_each_axis(x, strides), for_each_axis(x, dilations)
    return lax.conv_transpose(x, weights, strides, padding.upper(), dilations, layouts(x), True)


def pool(start, combine, x, size, strides=None, padding="valid"):
    size, strides = ((1, *for_each_axis(x, steps), 1) for steps in (size, strides or size))
    return lax.reduce_window(x, start, combine, size, strides, padding.upper())


def average_pool(x, size, count_padding=False, **settings):
    sums, counts = (pool(0.0, lax.add, y, size, **settings) for y in (x, jnp.ones_like(x)))
    return sums / (np.prod(for_each_axis(x, size)) if count_padding else counts)


def dilate(x, weights, strides, dilations):
    settings = for_each_axis(x, strides), "VALID", None, dilations, layouts(x)
    patches = lax.conv_general_dilated_patches(x, weights.shape[:2], *settings)
    channels = x.shape[-1]
    return (patches.reshape(*patches.shape[:3], channels, -1) + weights.reshape(-1, channels).T).max(-1)


def sampled(images, rows, columns):
    def read(plane, y, x):
        return map_coordinates(plane, [y, x], order=1)

    return jax.vmap(jax.vmap(read, (2, None, None), 2))(images, *jnp.broadcast_arrays(rows, columns))


def crop_and_resize(images, boxes, which, size):
    rows, columns = (
        jnp.linspace(boxes[:, axis], boxes[:, axis + 2], size[axis], axis=1) * (images.shape[axis + 1] - 1)
        for axis in range(2)
    )
    return sampled(images[which], rows[:, :, None], columns[:, None, :])


def projective_transform(images, transforms, size):
    matrices = jnp.pad(transforms, ((0, 0), (0, 1)), constant_values=1).reshape(-1, 3, 3)
    places = jnp.stack([*jnp.indices(size)[::-1], jnp.ones(size)])
    x, y, depth = jnp.einsum("bij,jhw->ibhw", matrices, places)
    return sampled(images, y / depth, x / depth)


def rotate(images, radians, method):
    height, width = images.shape[1:3]
    rows, columns = jnp.indices((height, width))
    turned = (columns - width / 2 + 1j * (rows - height / 2)) * jnp.exp(1j * radians)[:, None, None]
    return sampled(images, turned.imag + height / 2, turned.real + width / 2)


def resize(x, size, method, antialias=False):
    return jax.image.resize(x, (len(x), *size, x.shape[-1]), method, antialias)


def sparsemax(x):
    ordered = jnp.sort(x, descending=True)
    levels = (ordered.cumsum(-1) - 1) / jnp.arange(1, x.shape[-1] + 1)
    return jax.nn.relu(x - levels.max(-1, keepdims=True))


def scatter_nd(x, indices, updates, add=False):
    places = x.at[tuple(indices.T)]
    return places.add(updates) if add else places.set(updates)


def space_to_batch(x, block, widths):
    x = jnp.pad(x, [(0, 0), *widths, (0, 0)])
    return jnp.concat([x[:, row :: block[0], column :: block[1]] for row, column in np.ndindex(block)])


def woven(parts, block):
    batch, height, width, channels = parts[0].shape
    result = jnp.zeros((batch, height * block[0], width * block[1], channels))
    for (row, column), part in zip(np.ndindex(block), parts, strict=True):
        result = result.at[:, row :: block[0], column :: block[1]].set(part)
    return result


def batch_to_space(x, block, crops):
    widths = [(-before, -after, 0) for before, after in [(0, 0), *crops, (0, 0)]]
    return lax.pad(woven(jnp.split(x, np.prod(block)), block), 0.0, widths)


LOOPS = cases.Loops(jnp, jax.nn.sigmoid, lax.scan, lax.cond)
IN_JAX = {
    **{f"conv{rank}d": conv for rank in "123"},
    **{f"conv{rank}d_transpose": conv_transpose for rank in "123"},
    **{f"depthwise_conv{rank}d": depthwise_conv for rank in "123"},
    **{f"max_pool{rank}d": partial(pool, -np.inf, lax.max) for rank in "123"},
    **{f"average_pool{rank}d": average_pool for rank in "123"},
    **{call.name: getattr(LOOPS, call.name) for call in cases.LOOPS},
    **{x.__name__: x for x in (dilate, crop_and_resize, projective_transform, rotate, resize, sparsemax)},
    **{x.__name__: x for x in (scatter_nd, space_to_batch, batch_to_space)},
    "batch_norm": lambda x, mean, variance, gamma, beta: (
        jax.nn.standardize(x, mean=mean, variance=variance, epsilon=1e-3) * gamma + beta
    ),
    "bincount": lambda x, size, weights: jnp.bincount(x, weights, length=size),
    "depth_to_space": lambda x, size: woven(jnp.split(x, size * size, -1), (size, size)),
    "diagonal_matrix": jax.vmap(jnp.diag),
    "erf": lax.erf,
    "gather": jnp.take,
    "gather_nd": lambda x, indices: x[tuple(indices.T)],
    "gelu": partial(jax.nn.gelu, approximate=False),
    "leaky_relu": partial(jax.nn.leaky_relu, negative_slope=0.2),
    "mirror_pad": lambda x, widths, repeat_edge: jnp.pad(
        x, widths, "symmetric" if repeat_edge else "reflect"
    ),
    "nextafter": lambda x, _: x,  # to within rounding. JAX has no rule for it
    "pad": lambda x, widths, value: jnp.pad(x, widths, constant_values=value),
    "prelu": jax.nn.leaky_relu,
    "rsqrt": lax.rsqrt,
    "segment_sum": jax.ops.segment_sum,
    "softsign": jax.nn.soft_sign,
    "space_to_depth": lambda x, size: jnp.concat(
        [x[:, row::size, column::size] for row, column in np.ndindex(size, size)], axis=-1
    ),
    "split_into": lax.split,
    "step": lambda x: jnp.heaviside(x, 0),
    "top_k": lax.top_k,
}
functional = torch.nn.functional


def channels_first(function):
    return lambda x, *others: function(x.movedim(-1, 1), *others).movedim(1, -1)


def attention(query, key, value, mask=None, bias=None, causal=False, scale=None):
    if mask is not None:
        bias = torch.where(torch.asarray(mask), bias, -torch.inf)
    return functional.scaled_dot_product_attention(query, key, value, bias, is_causal=causal, scale=scale)


def local_response_norm(x, radius, bias, alpha, beta):
    size = 2 * radius + 1
    return channels_first(functional.local_response_norm)(x, size, alpha * size, beta, bias)


IN_PYTORCH = {
    "adaptive_average_pool": channels_first(functional.adaptive_avg_pool2d),
    "adaptive_max_pool": channels_first(functional.adaptive_max_pool2d),
    "attention": attention,  # JAX's needs values as wide as the keys
    "group_norm": channels_first(functional.group_norm),
    "l2_normalize": lambda x, axis=-1: functional.normalize(x, dim=axis),
    "layer_norm": lambda x, gamma, beta: functional.layer_norm(x, gamma.shape, gamma, beta),
    "local_response_norm": local_response_norm,
    "rms_norm": lambda x, gamma: functional.rms_norm(x, gamma.shape, gamma, 1e-6),
}


def value_and_gradients(call):
    arrays = [x.astype(np.float64) for x in call.arrays()]
    if call.name in IN_PYTORCH:
        total = partial(call.total, IN_PYTORCH[call.name], torch)
        gradients, value = torch.func.grad_and_value(total)([torch.asarray(x) for x in arrays])
    else:
        function = IN_JAX.get(call.name) or getattr(jnp, call.name, None) or getattr(jax.nn, call.name)
        value, gradients = jax.jit(jax.value_and_grad(partial(call.total, function, jnp)))(arrays)
    return np.concatenate([cases.digest(np.asarray(x)) for x in (value, *gradients)]).astype(np.float32)


if __name__ == "__main__":
    np.savez_compressed(cases.RECORDING, **{name: value_and_gradients(x) for name, x in cases.CALLS.items()})
