"""What each call computes. Each is one fused operation, whose factors are inputs and not constants."""

from kernlet.engine.dispatch import internal_operation
from kernlet.engine.tensor import Operand, Tensor
from kernlet.ops.shapes import concat, reshape, stack
from kernlet.ops.windows import padded, slides_over, taps


@internal_operation
def sgemm(
    alpha: Operand, a: Tensor, b: Tensor, beta: Tensor | None, c: Tensor | None, transposed: bool
) -> Tensor:
    product = (a @ (b.mT if transposed else b)) * alpha
    return product if c is None or beta is None else product + c * beta


@internal_operation
def saxpy(a: Operand, x: Tensor, y: Operand) -> Tensor:
    return x * a + y


@internal_operation
def sstd(mu: Operand, sigma: Operand, x: Tensor) -> Tensor:
    return (x - mu) / sigma


@internal_operation
def slokn(image: Tensor, factor: int, stride: int, margin: int) -> Tensor:
    """The last patch on a side may hang over the margin too."""
    slides = slides_over(image, (factor, factor), stride)
    widths = [(margin, margin + (factor - side - 2 * margin) % stride) for side in image.shape[1:3]]
    patches = concat(list(taps(padded(image, slides, widths), slides)), axis=-1)
    return reshape(patches, (-1, patches.shape[-1]))


@internal_operation
def interleave(first: Tensor, second: Tensor, stride: int) -> Tensor:
    rows, columns = first.shape
    stripes = [reshape(x, (rows, columns // stride, stride)) for x in (first, second)]
    return reshape(stack(stripes, axis=2), (rows, 2 * columns))
