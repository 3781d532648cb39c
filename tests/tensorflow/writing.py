"""Small frozen graphs, written as text."""

from kernlet.formats.tensorflow.files.messages import parse

FLOAT, INT32 = 1, 3


def frozen(*nodes):
    """Of nodes as text, after an input `x` with three columns."""
    shape = "attr { key: 'shape' value { shape { dim { size: -1 } dim { size: 3 } } } }"
    text = "".join(f"node {{ {x} }}" for x in (f"name: 'x' op: 'Placeholder' {shape}", *nodes))
    return parse("Graph", text.encode(), is_text=True).SerializeToString()


def text_node(name, op, *inputs):
    return f"name: {name!r} op: {op!r} input: {list(inputs)}"


def constant(name, value, *shape):
    kind = f"dtype: {FLOAT} float_val" if isinstance(value, float) else f"dtype: {INT32} int_val"
    axes = " ".join(f"dim {{ size: {x} }}" for x in shape)
    tensor = f"tensor {{ {kind}: {value} tensor_shape {{ {axes} }} }}"
    return f"name: {name!r} op: 'Const' attr {{ key: 'value' value {{ {tensor} }} }}"
