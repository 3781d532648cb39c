"""Models that are known by their build, and whose makers say how pictures were prepared for them."""

import re
from collections import Counter
from typing import NamedTuple

from kernlet.formats.network import LayerInfo
from kernlet.graph.core import Graph, Node
from kernlet.graph.products import Conv, Depthwise, MatMul
from kernlet.pictures.resizing import Interpolation, Resize, Resizer, Size
from kernlet.pictures.scaling import Scaling

IMAGENET_CLASSES, USUAL_SIDE = 1000, 224


class Preset(NamedTuple):
    name: str
    scaling: Scaling
    resizer: Resizer = Resizer()
    size: Size | None = None  # that it was trained at


class LayerCounts(NamedTuple):
    """A network's layers with weights, counted by kind. Neither its width nor the picture's size shows."""

    pointwise: int  # 1x1 convolutions
    strided_pointwise: int
    spatial: int  # larger ones
    strided_spatial: int
    depthwise: int
    dense: int


# The classifiers of keras.applications that leave scaling to the caller, each with the names that its last
# layer has had. The others begin with their own preprocessing, as those after Xception do by default.
APPLICATIONS = {
    LayerCounts(0, 0, 13, 0, 0, 3): ("VGG16", Scaling.CAFFE, "predictions"),
    LayerCounts(0, 0, 16, 0, 0, 3): ("VGG19", Scaling.CAFFE, "predictions"),
    LayerCounts(30, 6, 16, 1, 0, 1): ("ResNet50", Scaling.CAFFE, "predictions|probs|fc1000"),
    LayerCounts(64, 6, 33, 1, 0, 1): ("ResNet101", Scaling.CAFFE, "predictions|probs"),
    LayerCounts(98, 6, 50, 1, 0, 1): ("ResNet152", Scaling.CAFFE, "predictions|probs"),
    LayerCounts(61, 0, 58, 1, 0, 1): ("DenseNet121", Scaling.TORCH, "predictions|fc1000"),
    LayerCounts(85, 0, 82, 1, 0, 1): ("DenseNet169", Scaling.TORCH, "predictions|fc1000"),
    LayerCounts(101, 0, 98, 1, 0, 1): ("DenseNet201", Scaling.TORCH, "predictions|fc1000"),
    LayerCounts(36, 0, 13, 4, 0, 1): ("ResNet50V2", Scaling.SYMMETRIC, "predictions|probs"),
    LayerCounts(70, 0, 30, 4, 0, 1): ("ResNet101V2", Scaling.SYMMETRIC, "predictions|probs"),
    LayerCounts(104, 0, 47, 4, 0, 1): ("ResNet152V2", Scaling.SYMMETRIC, "predictions|probs"),
    LayerCounts(40, 0, 49, 5, 0, 1): ("InceptionV3", Scaling.SYMMETRIC, "predictions"),
    LayerCounts(140, 0, 98, 6, 0, 1): ("InceptionResNetV2", Scaling.SYMMETRIC, "predictions"),
    LayerCounts(14, 0, 0, 1, 13, 0): ("MobileNet", Scaling.SYMMETRIC, "conv_preds"),
    LayerCounts(34, 0, 0, 1, 17, 1): ("MobileNetV2", Scaling.SYMMETRIC, "predictions|Logits"),
    LayerCounts(195, 0, 0, 1, 160, 1): ("NASNetMobile", Scaling.SYMMETRIC, "predictions"),
    LayerCounts(267, 0, 0, 1, 220, 1): ("NASNetLarge", Scaling.SYMMETRIC, "predictions"),
    LayerCounts(34, 4, 1, 1, 34, 1): ("Xception", Scaling.SYMMETRIC, "predictions"),
    LayerCounts(42, 0, 0, 1, 11, 0): ("MobileNetV3Small", Scaling.SYMMETRIC, "[Ll]ogits"),
    LayerCounts(48, 0, 0, 1, 15, 0): ("MobileNetV3Large", Scaling.SYMMETRIC, "[Ll]ogits"),
    LayerCounts(129, 0, 8, 3, 30, 1): ("EfficientNetV2S", Scaling.SYMMETRIC, "predictions"),
    LayerCounts(187, 0, 11, 3, 44, 1): ("EfficientNetV2M", Scaling.SYMMETRIC, "predictions"),
    LayerCounts(259, 0, 16, 3, 61, 1): ("EfficientNetV2L", Scaling.SYMMETRIC, "predictions"),
}
# The side of the pictures that they were trained on, where it is not the usual one.
_SIDES = {
    **dict.fromkeys(["InceptionV3", "InceptionResNetV2", "Xception"], 299),
    "NASNetLarge": 331,
    "EfficientNetV2S": 384,
    "EfficientNetV2M": 480,
    "EfficientNetV2L": 480,
}

# Its own code for Python uses ImageOps.fit.
TEACHABLE_MACHINE = Preset(
    "a Teachable Machine model",
    Scaling.SYMMETRIC,
    Resizer(Resize.CROP, Interpolation.PILLOW_LANCZOS, splits_pixels=True),
)
# The parameters of its MobileNetV2 of width 0.35, and of the 100 units that follow.
_TEACHABLE_BACKBONE, _TEACHABLE_HIDDEN = 410_208, 128_100

_AS_TFJS = Resizer(interpolation=Interpolation.TFJS_BILINEAR)


def application(graph: Graph, root: LayerInfo) -> Preset | None:
    """A whole keras.applications classifier. Under a new head, a backbone may have been fed anything."""
    products = [x for x in graph.nodes if isinstance(x.op, Conv | Depthwise | MatMul) and not x.static]
    known = APPLICATIONS.get(count_layers(products))
    if known is None or [output.size // output.shape[0] for output in graph.outputs] != [IMAGENET_CLASSES]:
        return None
    (name, scaling, heads), first, last = known, products[0], products[-1]
    has_own_head = re.search(rf"(^|/)({heads})(_\d+)?(/|$)", last.origin)
    if not has_own_head or not _are_siblings(root, {first.origin, last.origin}):
        return None
    return Preset(f"Keras's {name}", scaling, size=(_SIDES.get(name, USUAL_SIDE),) * 2)


def count_layers(products: list[Node]) -> LayerCounts:
    counts = Counter(map(_kind, products))
    return LayerCounts(*(counts[kind] for kind in LayerCounts._fields))


def _kind(product: Node) -> str:
    if not isinstance(product.op, Conv):
        return "depthwise" if isinstance(product.op, Depthwise) else "dense"
    kind = "pointwise" if max(product.op.window.size) == 1 else "spatial"
    return f"strided_{kind}" if max(product.op.window.strides) > 1 else kind


def _are_siblings(model: LayerInfo, names: set[str]) -> bool:
    return names <= {layer.name for layer in model.layers} or any(
        _are_siblings(layer, names) for layer in model.layers
    )


def task_model(graph: Graph) -> Preset | None:
    """One of those that kernlet.tasks runs, by the shapes that they are known by there."""
    match [x.shape[1:] for x in graph.inputs], [x.shape[1:] for x in graph.outputs]:
        case [(128, 128, 3)], [(896, 17)]:
            return Preset("BlazeFace", Scaling.SYMMETRIC, _AS_TFJS)
        case [(256, 256, 3)], [(2944, 19)]:
            return Preset("HandPose's palm detector", Scaling.SYMMETRIC, _AS_TFJS)
        case [(192, 192, 3)], outputs if {(1,), (1404,)} <= set(outputs):
            return Preset("FaceMesh", Scaling.UNIT)
        case [(256, 256, 3)], outputs if {(1,), (63,)} <= set(outputs):
            return Preset("HandPose's skeleton", Scaling.UNIT)
        case [(_, _, 3)], outputs if all(len(shape) == 3 for shape in outputs):
            match [channels for _, _, channels in outputs]:
                case [34, 1, 24, 34, 17, 32, 32, 48]:
                    return Preset("BodyPix on MobileNet", Scaling.SYMMETRIC, _AS_TFJS)
                case [32, 32, 17, 34, 34, 24, 1, 48]:
                    return Preset("BodyPix on ResNet50", Scaling.BODYPIX, _AS_TFJS)
    return None


def is_teachable_machine(root: LayerInfo) -> bool:
    """Its export for Keras has no metadata, but always the same layers, under the names that TF.js gave."""
    match [layer for layer in root.layers if layer.kind != "InputLayer"]:
        case [LayerInfo(kind="Sequential") as backbone, LayerInfo(kind="Sequential") as head]:
            dense = [layer for layer in head.layers if layer.kind != "InputLayer"]
            return (
                len(dense) == 2
                and all(re.fullmatch(r"dense_Dense\d+", layer.name) for layer in dense)
                and (backbone.parameters, dense[0].parameters) == (_TEACHABLE_BACKBONE, _TEACHABLE_HIDDEN)
            )
    return False
