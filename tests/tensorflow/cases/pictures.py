"""Picture files, resizing, colours, convolution and detection."""

import io
from itertools import product

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tests.tensorflow.cases.numeric import f32, normal
from tests.tensorflow.recording import model_case, op_case

PIXELS = np.random.default_rng(0).integers(0, 256, (11, 18, 4), np.uint8)


def file_of(kind, mode="RGB", pixels=PIXELS, **settings):
    picture = Image.fromarray(pixels)
    (picture.convert(mode) if mode else picture).save(stream := io.BytesIO(), kind, **settings)
    return stream.getvalue()


@op_case
def jpeg(tf):
    def call(files):
        *colours, gray, inks = tf.unstack(files)
        settings = {}, {"channels": 1}, {"ratio": 2}, {"ratio": 8}, {"dct_method": "INTEGER_ACCURATE"}
        return [
            *(tf.io.decode_jpeg(file, **own) for file in colours for own in settings),
            *(tf.io.decode_jpeg(gray), tf.io.decode_jpeg(gray, 3), tf.io.decode_jpeg(inks)),
            *(tf.io.decode_jpeg(colours[2], fancy_upscaling=False), tf.io.extract_jpeg_shape(gray)),
            tf.io.decode_image(gray, dtype="float32"),
        ]

    files = [file_of("JPEG", subsampling=x, progressive=x == "4:2:2") for x in ("4:4:4", "4:2:2", "4:2:0")]
    return call, [*files, file_of("JPEG", "L"), file_of("JPEG", "CMYK")]


@op_case
def lossless_files(tf):
    small = PIXELS[:3, :5]

    def call(pngs, bmps, gif):
        return [
            *(tf.io.decode_png(file, channels) for file in tf.unstack(pngs) for channels in (0, 1, 3, 4)),
            *(tf.io.decode_image(pngs[at], dtype=kind) for at in (0, -1) for kind in ("uint16", "float32")),
            *(tf.io.decode_bmp(file, channels) for file in tf.unstack(bmps) for channels in (0, 3, 4)),
            *(
                tf.io.decode_gif(gif),
                tf.io.decode_image(gif),
                tf.io.decode_image(gif, expand_animations=False),
            ),
            tf.io.decode_jpeg(pngs[0]),
        ]

    pngs = [file_of("PNG", mode, small) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")]
    pngs.append(file_of("PNG", None, small[..., 0] * np.uint16(200)))
    gif = file_of("GIF", "RGB", small, save_all=True, append_images=[Image.fromarray(~small[..., :3])])
    return call, pngs, [file_of("BMP", mode, small) for mode in ("RGB", "RGBA", "L")], gif


@op_case
def gray_by_gamma(tf):
    def with_chunk(name, content):
        (chunks := PngInfo()).add(name, content)
        return file_of("PNG", pnginfo=chunks)

    files = [with_chunk(b"sRGB", b"\0"), with_chunk(b"gAMA", (60000).to_bytes(4, "big"))]
    return lambda files: [tf.io.decode_png(file, 1) for file in tf.unstack(files)], files


@op_case
def encoding(tf):
    def call(x):
        return [
            *(tf.io.decode_png(tf.io.encode_png(x[..., :channels])) for channels in (1, 3, 4)),
            *(tf.io.encode_jpeg(x[..., :3]), tf.io.encode_jpeg(x[..., :1], quality=40)),
        ]

    return call, PIXELS[:6, :7]


@op_case
def served_files(tf):
    """As most models for TensorFlow Serving take their pictures."""

    def prepared(file):
        picture = tf.io.decode_image(file, 3, expand_animations=False)
        return tf.image.resize(tf.image.convert_image_dtype(picture, "float32"), (6, 5))

    def call(files):
        pictures = tf.map_fn(prepared, files, fn_output_signature="float32")
        return tf.nn.conv2d(pictures, normal(3, 3, 3, 2), 1, "VALID")

    return call, [
        file_of(kind, "RGB", PIXELS[: 4 + at]) for at, kind in enumerate(("JPEG", "PNG", "BMP", "GIF"))
    ]


@op_case
def resizing(tf):
    def call(x):
        raw, sizes = tf.raw_ops, ((3, 4), (8, 2))
        resizes = raw.ResizeArea, raw.ResizeBilinear, raw.ResizeBicubic, raw.ResizeNearestNeighbor
        kernels = (
            "box",
            "triangle",
            "keyscubic",
            "mitchellcubic",
            "gaussian",
            "lanczos1",
            "lanczos3",
            "lanczos5",
        )
        moved = {"images": x, "size": (5, 4), "scale": (1.3, 0.45), "translation": (1.2, -0.3)}
        return [
            *(
                f(images=x, size=size, align_corners=on)
                for f, size, on in product(resizes, sizes, (False, True))
            ),
            *(
                raw.ScaleAndTranslate(kernel_type=k, antialias=on, **moved)
                for k, on in product(kernels, (False, True))
            ),
            tf.image.resize(x, (2, 3), antialias=True),
        ]

    return call, normal(1, 5, 7, 1)


@op_case
def colours(tf):
    def call(x):
        return [
            *(tf.image.rgb_to_hsv(x), tf.image.hsv_to_rgb(x), tf.image.adjust_contrast(x, 1.7)),
            *(tf.image.adjust_hue(x * 2 - 1, turns) for turns in (0.3, -0.45)),
            *(tf.image.adjust_saturation(x * 255, factor) for factor in (0.4, 3)),
        ]

    return call, f32([[*PIXELS[0, :9, :3], (0, 0, 0), (9, 9, 9), (255, 255, 0)]]) / 255


@op_case
def windows(tf):
    def call(x, weights):
        raw, ones, widths = tf.raw_ops, [1] * 4, [[0, 0], [1, 2], [2, 0], [0, 0]]
        fused = {
            "input": x,
            "paddings": widths,
            "filter": weights,
            "strides": [1, 2, 2, 1],
            "padding": "SAME",
        }
        blocks = raw.SpaceToBatch(input=x, paddings=[[1, 0], [0, 0]], block_size=2)
        return [
            tf.nn.conv2d(x, weights, 2, widths),
            tf.nn.max_pool2d(x, 3, 2, widths),
            raw.Conv(input=x, filter=weights, strides=[1, 2, 1, 1], padding="SAME"),
            raw.FusedPadConv2D(mode="REFLECT", **fused),
            *(
                raw.FusedResizeAndPadConv2D(size=(7, 4), mode="SYMMETRIC", resize_align_corners=on, **fused)
                for on in (False, True)
            ),
            tf.image.extract_patches(x, [1, 2, 3, 1], [1, 2, 2, 1], [1, 2, 1, 1], "SAME"),
            tf.extract_volume_patches(x[..., None], [1, 4, 4, 2, 1], [1, *ones], "VALID"),
            *(blocks, raw.BatchToSpace(input=blocks, crops=[[0, 1], [1, 1]], block_size=2)),
        ]

    return call, normal(1, 5, 6, 2), normal(3, 2, 2, 2)


@op_case
def batch_norms(tf):
    """`is_training` is left out of the file where it is true."""

    def call(x, gamma, beta):
        given = {"x": x, "scale": gamma, "offset": beta, "mean": beta / 2, "variance": abs(gamma)}
        settings = {}, {"is_training": False}, {"exponential_avg_factor": 0.2}, {"data_format": "NCHW"}
        norms = tf.raw_ops.FusedBatchNorm, tf.raw_ops.FusedBatchNormV3
        return [norm(**given, **own)[:3] for norm in norms for own in settings]

    return call, normal(2, 3, 2, 3), normal(3), normal(3, seed=1)


@model_case
def retired_ops(tf, folder):
    """TensorFlow runs these only in a graph that says it is old, and no longer makes them."""
    from google.protobuf import text_format

    def node(name, op, inputs, **attributes):
        listed = "".join(f"attr {{ key: '{key}' value {{ {x} }} }}" for key, x in attributes.items())
        return f"node {{ name: '{name}' op: '{op}' input: {inputs} {listed} }}"

    floats, norm = "type: DT_FLOAT", ["x", "a", "b", "b", "a"]
    shapes = {"x": (1, 2, 2, 3), "a": (3,), "b": (3,)}
    nodes = [
        *(node(name, "Placeholder", [], dtype=floats) for name in shapes),
        *(
            node(
                name,
                "BatchNormWithGlobalNormalization",
                norm,
                T=floats,
                variance_epsilon="f: 0.01",
                scale_after_normalization=f"b: {name == 'scaled'}",
            )
            for name in ("scaled", "unscaled")
        ),
        node("rounded", "QuantizeAndDequantize", ["x"], T=floats, num_bits="i: 4"),
    ]
    graph = text_format.Parse("".join(nodes) + "versions { producer: 5 }", tf.compat.v1.GraphDef())
    (folder / "frozen.pb").write_bytes(graph.SerializeToString())
    inputs = {name: abs(normal(*shape, seed=ord(name))) for name, shape in shapes.items()}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        wanted = {name: f"{name}:0" for name in ("scaled", "unscaled", "rounded")}
        return [(inputs, session.run(wanted, {f"{name}:0": x for name, x in inputs.items()}))]


@op_case
def suppression(tf):
    def call(boxes, scores):
        raw, one = tf.raw_ops, {"boxes": boxes[0, :, 0], "scores": scores[0, :, 0], "max_output_size": 12}
        overlaps = tf.sigmoid(tf.matmul(scores[0], scores[1], transpose_b=True) * 3 - 3)
        return [
            tf.image.non_max_suppression(
                boxes[0, :, 0], scores[0, :, 0], tf.size(tf.where(scores[1, :, 0] > 0.5))
            ),
            raw.NonMaxSuppression(iou_threshold=0.2, **one),
            *(
                tf.image.non_max_suppression_with_scores(*one.values(), 0.2, 0.1, sigma)
                for sigma in (0.0, 0.3)
            ),
            tf.image.non_max_suppression_overlaps(overlaps, scores[0, :, 1], 12, 0.4, 0.1),
            tf.image.combined_non_max_suppression(boxes, scores, 4, 9, 0.3, 0.2),
            tf.image.combined_non_max_suppression(boxes[:, :, :1], scores, 3, 20, 0.3, 0.8, True, False),
        ]

    return call, normal(2, 20, 3, 4) / 3 + f32([0.2, 0.2, 0.8, 0.8]), abs(normal(2, 20, 3)) / 2
