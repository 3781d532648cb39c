"""Protocol buffers from a schema, since generated code would tie Kernlet to one version of protobuf."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, TypeAlias

# Each message's fields, by their numbers: "[repeated | oneof] TYPE NAME". "map TYPE NAME" has string keys.
Schema: TypeAlias = Mapping[str, Mapping[int, str]]


def message_classes(schema: Schema, enums: Mapping[str, Mapping[str, int]] = {}) -> Any:
    """As attributes. A message's `oneof` fields are one group, named "kind". Other fields are passed over."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file, kinds = (
        descriptor_pb2.FileDescriptorProto(name="schema", syntax="proto3"),
        descriptor_pb2.FieldDescriptorProto,
    )

    def add(message: Any, number: int, declaration: str) -> None:
        *labels, kind, name = declaration.split()
        field = message.field.add(name=name, number=number, label=kinds.LABEL_OPTIONAL)
        if labels == ["map"]:
            entry = message.nested_type.add(
                name=f"{name.title().replace('_', '')}Entry", options={"map_entry": True}
            )
            add(entry, 1, "string key")
            add(entry, 2, f"{kind} value")
            kind = f"{message.name}.{entry.name}"
        if labels == ["oneof"]:
            field.oneof_index = 0
            if not message.oneof_decl:
                message.oneof_decl.add(name="kind")
        elif labels:
            field.label = kinds.LABEL_REPEATED
        if kind.islower():
            field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
        else:
            field.type, field.type_name = kinds.TYPE_ENUM if kind in enums else kinds.TYPE_MESSAGE, f".{kind}"

    for name, values in enums.items():
        file.enum_type.add(
            name=name, value=[{"name": key, "number": number} for key, number in values.items()]
        )
    for name, fields in schema.items():
        message = file.message_type.add(name=name)
        for number, declaration in fields.items():
            add(message, number, declaration)
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    return SimpleNamespace(
        **{x: message_factory.GetMessageClass(pool.FindMessageTypeByName(x)) for x in schema}
    )
