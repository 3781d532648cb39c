"""The tensors of a model that is being rewritten."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.engine.trees import map_leaves
from kernlet.formats.agreement import are_same
from kernlet.formats.keras.registry import is_operation
from kernlet.formats.keras.structure import Call, Layer, Reference, flatten
from kernlet.formats.keras.writing.draft import Draft
from kernlet.formats.keras.writing.lowering import Lowering, operation
from kernlet.formats.masked import mask_of, with_mask
from kernlet.graph.assumptions import assumed_values, assuming
from kernlet.graph.core import Input


@dataclass(frozen=True, eq=False)
class Value:
    """One tensor, with the mask that it carried and with the one that it carries in Keras 3."""

    old: Tensor
    new: Tensor
    reference: Reference


def values_in(call: Call) -> list[Value]:
    return [x for x in flatten([call.arguments, call.keywords]) if isinstance(x, Value)]


def with_each(call: Call, member: str) -> Call:
    """With that member of each of its values in the value's place."""
    given = [call.arguments, call.keywords]
    arguments, keywords = map_leaves(lambda x: getattr(x, member) if isinstance(x, Value) else x, given)
    return replace(call, arguments=arguments, keywords=keywords)


def with_copies(call: Call) -> Call:
    """For a trial, as attention erases the masks of its inputs."""

    def copied(x: Any) -> Any:
        if not isinstance(x, Value):
            return x
        return Value(with_mask(x.old, mask_of(x.old)), with_mask(x.new, mask_of(x.new)), x.reference)

    arguments, keywords = map_leaves(copied, [call.arguments, call.keywords])
    return replace(call, arguments=arguments, keywords=keywords)


def are_alike(ones: Sequence[Tensor | None], others: Sequence[Tensor | None]) -> bool:
    """Whether they are computed by the same steps."""
    left, right = ([x.node for x in each if x is not None] for each in (ones, others))
    with assuming(assumed_values()):  # at any size. As part of the trace, it would fix the free extents
        return [x is None for x in ones] == [x is None for x in others] and are_same(left, right)


def masks_agree(values: Sequence[Value]) -> bool:
    return are_alike([mask_of(x.old) for x in values], [mask_of(x.new) for x in values])


def written_mask(draft: Draft, reader: Layer, mask: Tensor | None) -> Value | None:
    if mask is None:
        return None
    lowering = Lowering(draft, Layer(f"{reader.name}_mask", "", {}))
    return Value(mask, mask, lowering.tensor(mask.node))


def add_call(draft: Draft, call: Call, old: Sequence[Tensor], new: Sequence[Tensor]) -> list[Value]:
    """Its outputs get the types that they had, and no mask where they had none."""
    written = with_each(call, "reference")
    first, values = draft.add_call(call.layer, written.arguments, written.keywords), []
    for output, (x, y) in enumerate(zip(old, new, strict=True)):
        reference, mask = replace(first, output=output), mask_of(y)
        draft.nodes[reference] = y.node
        if x.dtype != y.dtype:
            cast = operation("Cast", draft.unused_name(f"{first.layer}_cast"), dtype=x.dtype.name)
            reference, mask = draft.add_call(cast, [reference], {}), None
        elif mask is not None and mask_of(x) is None:
            product = operation("Multiply", draft.unused_name(f"{first.layer}_unmasked"))
            reference, mask = draft.add_call(product, [reference, 1], {}), None
        # No later step may see through it: a Dropout's result is its very input, but only outside training.
        if not is_operation(call.layer.kind) or x.node in draft.references:
            x = with_mask(Tensor(Input(x.shape, x.dtype)()), mask_of(x))
        values.append(Value(with_mask(x, mask_of(x)), with_mask(x, mask), draft.note(x.node, reference)))
    return values
