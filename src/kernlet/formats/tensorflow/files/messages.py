"""TensorFlow's protocol buffers, with the fields that Kernlet reads, under TensorFlow's names and numbers."""

from functools import cache
from typing import Any

from kernlet.formats.containers.protobuf import message_classes
from kernlet.formats.damage import damaged
from kernlet.formats.limits import TEXT_PROTOBUF_BYTES
from kernlet.formats.tensorflow.dialect import NUMBERS, REFERENCE, RESOURCE

SCHEMA = {
    "SavedModel": {2: "repeated MetaGraph meta_graphs"},
    "MetaGraph": {
        1: "MetaInfo meta_info_def",
        2: "Graph graph_def",
        3: "Saver saver_def",
        4: "map Collection collection_def",
        5: "map Signature signature_def",
        6: "repeated Asset asset_file_def",
        7: "Objects object_graph_def",
    },
    "MetaInfo": {4: "repeated string tags", 5: "string tensorflow_version"},
    "Saver": {3: "string restore_op_name"},
    "Collection": {1: "BytesList node_list", 5: "AnyList any_list"},
    "BytesList": {1: "repeated bytes value"},
    "AnyList": {1: "repeated Any value"},
    "Any": {2: "bytes value"},
    "Asset": {1: "TensorInfo tensor_info", 2: "string filename"},
    "Signature": {1: "map TensorInfo inputs", 2: "map TensorInfo outputs"},
    "TensorInfo": {
        1: "oneof string name",
        4: "oneof Sparse coo_sparse",
        5: "oneof Composite composite_tensor",
        2: "DataType dtype",
        3: "Shape tensor_shape",
    },
    "Sparse": {
        1: "string values_tensor_name",
        2: "string indices_tensor_name",
        3: "string dense_shape_tensor_name",
    },
    "Composite": {2: "repeated TensorInfo components"},
    # Graphs
    "Graph": {1: "repeated Node node", 2: "Library library", 4: "Versions versions"},
    "Versions": {1: "int32 producer"},
    "Library": {1: "repeated Function function"},
    "Function": {
        1: "Op signature",
        3: "repeated Node node_def",
        4: "map string ret",
        5: "map Attribute attr",
        6: "map string control_ret",
    },
    "Op": {1: "string name", 2: "repeated Argument input_arg", 3: "repeated Argument output_arg"},
    "Argument": {1: "string name", 3: "DataType type"},
    "Node": {1: "string name", 2: "string op", 3: "repeated string input", 5: "map Attribute attr"},
    "Attribute": {
        1: "oneof AttributeList list",
        2: "oneof bytes s",
        3: "oneof int64 i",
        4: "oneof float f",
        5: "oneof bool b",
        6: "oneof DataType type",
        7: "oneof Shape shape",
        8: "oneof Tensor tensor",
        10: "oneof Named func",
    },
    "AttributeList": {
        2: "repeated bytes s",
        3: "repeated int64 i",
        4: "repeated float f",
        5: "repeated bool b",
        6: "repeated DataType type",
        7: "repeated Shape shape",
        8: "repeated Tensor tensor",
        9: "repeated Named func",
    },
    "Named": {1: "string name"},
    "Shape": {2: "repeated Extent dim", 3: "bool unknown_rank"},
    "Extent": {1: "int64 size"},
    "Tensor": {
        1: "DataType dtype",
        2: "Shape tensor_shape",
        4: "bytes tensor_content",
        5: "repeated float float_val",
        6: "repeated double double_val",
        7: "repeated int32 int_val",
        8: "repeated bytes string_val",
        9: "repeated float scomplex_val",
        10: "repeated int64 int64_val",
        11: "repeated bool bool_val",
        12: "repeated double dcomplex_val",
        13: "repeated int32 half_val",
        16: "repeated uint32 uint32_val",
        17: "repeated uint64 uint64_val",
    },
    # Python's objects
    "Objects": {1: "repeated Object nodes", 2: "map Trace concrete_functions"},
    "Object": {
        1: "repeated Child children",
        4: "oneof UserObject user_object",
        5: "oneof SavedAsset asset",
        6: "oneof SavedFunction function",
        7: "oneof SavedVariable variable",
        8: "oneof BareFunction bare_concrete_function",
        9: "oneof SavedConstant constant",
        10: "oneof Empty resource",
        12: "oneof Empty captured_tensor",
    },
    "UserObject": {1: "string identifier"},
    "SavedAsset": {1: "int32 asset_file_def_index"},
    "SavedFunction": {1: "repeated string concrete_functions", 2: "FunctionSpec function_spec"},
    "SavedVariable": {6: "string name"},
    "BareFunction": {1: "string concrete_function_name", 4: "FunctionSpec function_spec"},
    "SavedConstant": {1: "string operation"},
    "FunctionSpec": {1: "Structure fullargspec", 2: "bool is_method"},
    "Trace": {
        2: "repeated int32 bound_inputs",
        3: "Structure canonicalized_input_signature",
        4: "Structure output_signature",
    },
    "Structure": {
        1: "oneof Empty none_value",
        11: "oneof double float64_value",
        12: "oneof sint64 int64_value",
        13: "oneof string string_value",
        14: "oneof bool bool_value",
        33: "oneof TensorSpec tensor_spec_value",
        35: "oneof TensorSpec bounded_tensor_spec_value",
        51: "oneof Structures list_value",
        52: "oneof Structures tuple_value",
        53: "oneof Fields dict_value",
        54: "oneof Pairs named_tuple_value",
    },
    "TensorSpec": {2: "Shape shape", 3: "DataType dtype"},
    "Structures": {1: "repeated Structure values"},
    "Fields": {1: "map Structure fields"},
    "Pairs": {2: "repeated Pair values"},
    "Pair": {1: "string key", 2: "Structure value"},
    "KerasObjects": {1: "repeated KerasObject nodes"},
    "KerasObject": {3: "string node_path", 5: "string metadata"},
    # Checkpoints
    "BundleHeader": {1: "int32 num_shards", 2: "int32 endianness"},
    "BundleEntry": {
        1: "DataType dtype",
        2: "Shape shape",
        3: "int32 shard_id",
        4: "int64 offset",
        5: "int64 size",
        6: "fixed32 crc32c",
        7: "repeated Slice slices",
    },
    "Slice": {1: "repeated Range extent"},
    "Range": {1: "int64 start", 2: "oneof int64 length"},
    "CheckpointState": {1: "string model_checkpoint_path"},
    "TrackedObjects": {1: "repeated TrackedObject nodes"},
    "TrackedObject": {
        1: "repeated Child children",
        2: "repeated SavedValue attributes",
        3: "repeated Empty slot_variables",
        5: "Empty has_checkpoint_values",
    },
    "Child": {1: "int32 node_id", 2: "string local_name"},
    "SavedValue": {1: "string name", 2: "string full_name", 3: "string checkpoint_key"},
    "Empty": {},  # of which only its presence matters
}
_OTHER_TYPES = {"INVALID": 0, "QINT8": 11, "QUINT8": 12, "QINT32": 13, "RESOURCE": RESOURCE, "VARIANT": 21}
_TYPES = {f"DT_{name}": number for name, number in (_OTHER_TYPES | NUMBERS).items()}


@cache
def messages() -> Any:
    references = {f"{name}_REF": number + REFERENCE for name, number in _TYPES.items() if number}
    return message_classes(SCHEMA, {"DataType": _TYPES | references})


def parse(kind: str, content: bytes, *, is_text: bool = False) -> Any:
    message = getattr(messages(), kind)()
    if not is_text:
        return message.FromString(content)
    from google.protobuf import text_format

    TEXT_PROTOBUF_BYTES.check(len(content), "the graph's text has")
    if content.count(b"{\n") > content.count(b"}"):  # parsing text takes seconds to find that
        raise damaged("its text ends inside a message")
    return text_format.Parse(content, message, allow_unknown_field=True)
