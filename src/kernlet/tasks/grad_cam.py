"""Grad-CAM: the last feature maps, each weighted by the mean gradient of a class's logit."""

from dataclasses import replace

from kernlet.engine.tensor import Tensor
from kernlet.formats.network import Network
from kernlet.gradients.functions import differentiating
from kernlet.gradients.pullback import pull_back
from kernlet.graph.core import FLOAT32, Graph
from kernlet.ops import reductions
from kernlet.ops.math import astype
from kernlet.ops.nn import relu
from kernlet.ops.shapes import permute_dims, reshape
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import UnsupportedError
from kernlet.tasks.feature_maps import ClassifierHead


def grad_cam(classifier: Network, classes: int) -> Network:
    """From one picture and a weight for each logit, to a map with a cell for each of the feature maps'."""

    def function(picture: Tensor, weights: Tensor) -> list[Tensor]:
        with differentiating():
            head = ClassifierHead.of(Graph((picture.node,), (classifier.function(picture)[0].node,)))
            if (found := head.last_maps) is None:
                raise UnsupportedError("an activation map needs a model with a 2D convolution.")
            maps, logits = Tensor(found.node), Tensor(head.logits)
            (gradient,) = pull_back([logits], [astype(reshape(weights, logits.shape), logits.dtype)], [maps])
        maps, gradient = (permute_dims(astype(x, FLOAT32), found.axes) for x in (maps, gradient))
        return [relu(reductions.sum(maps * reductions.mean(gradient, (1, 2), keepdims=True), -1))]

    (spec,) = classifier.inputs
    assert spec.shape is not None
    inputs = (
        spec._replace(shape=(1, *spec.shape[1:])),
        TensorSpec(f"{spec.name}/classes", (1, classes), FLOAT32),
    )
    return replace(classifier, function=function, inputs=inputs, output_names=("map",), signatures={})
