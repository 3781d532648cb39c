"""Variables. `tensorflow/resources.py` has put each one's value where its handle was."""

from collections.abc import Callable
from typing import Any, NoReturn

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.tensorflow.registry import OPS, Function, op
from kernlet.support.errors import UnsupportedError

HANDLES: set[str] = set()  # ops that make a resource
WRITES: set[str] = set()  # ops that change the one that is their first input, and here return its next value
VARIABLES = ("VarHandleOp", "Variable", "VariableV2")
ASSIGNMENTS = ("Assign", "AssignVariableOp")
HIDDEN_WRITE = "_HiddenWrite"
UNSET = None  # the value of a variable that has not been given one

NAMING = ["container", "shared_name", "debug_name", "use_node_name_sharing", "allowed_devices"]


def handle(*names: str, ignores: list[str]) -> Callable[[Function], Function]:
    HANDLES.update(names)
    return op(*names, ignores=[*NAMING, *ignores])


def write(*names: str, ignores: tuple[str, ...] = ()) -> Callable[[Function], Function]:
    WRITES.update(names)
    return op(*names, ignores=["dtype", "use_locking", "validate_shape", *ignores])


@handle(*VARIABLES, ignores=["dtype", "shape"])
def variable() -> list[Any]:
    return [UNSET]


@op("VarIsInitializedOp", "IsVariableInitialized", ignores=["dtype"])
def is_initialized(value: Any) -> Tensor:
    return asarray(value is not UNSET)


@op("ReadVariableOp", "RefIdentity", ignores=["dtype"])
def read(value: Tensor) -> Tensor:
    return value


@op("DisableCopyOnRead")
def disable_copy(value: Any) -> list[Any]:
    return []


@write(*ASSIGNMENTS)
def assign(old: Any, new: Tensor) -> Tensor:
    return new


@write("AssignAdd", "AssignAddVariableOp")
def assign_add(old: Tensor, x: Tensor) -> Tensor:
    return old + x


@write("AssignSub", "AssignSubVariableOp")
def assign_subtract(old: Tensor, x: Tensor) -> Tensor:
    return old - x


@op("ResourceGather", ignores=["dtype", "validate_indices"])
def gather(table: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Any:
    return OPS["GatherV2"].function(table, indices, asarray(batch_dims), batch_dims=batch_dims)


@op("ResourceGatherNd", ignores=["dtype", "bad_indices_policy"])
def gather_nd(table: Tensor, indices: Tensor) -> Any:
    return OPS["GatherNd"].function(table, indices)


@op("VariableShape")
def variable_shape(value: Tensor, *, out_type: Any = "int32") -> Any:
    return asarray(list(value.shape), out_type)


@op(HIDDEN_WRITE)
def hidden_write(*inputs: Any) -> NoReturn:
    raise UnsupportedError(
        "a variable is written in a loop or branch of TensorFlow 1, or in a loop's condition."
    )
