"""Corners of TensorFlow 1's graphs."""

from tests.tensorflow.cases.files import _session, weights
from tests.tensorflow.recording import model_case


@model_case
def one_name(tf, folder):
    """A constant, and two variables in different containers."""

    def build(v1, x):
        constant, outputs = v1.constant(weights(3), name="w"), {}
        for container in "", "other":
            handle = v1.raw_ops.VarHandleOp(dtype="float32", shape=[3], shared_name="w", container=container)
            v1.add_to_collection(
                "table_initializer", v1.raw_ops.AssignVariableOp(resource=handle, value=weights(3))
            )
            outputs[f"y_{container}"] = x * constant + v1.raw_ops.ReadVariableOp(
                resource=handle, dtype="float32"
            )
        return outputs

    return _session(tf, folder, build)


@model_case
def training_branch(tf, folder):
    """As slim's batch norm, which updates its mean in a branch. Here a large input chooses that."""

    def build(v1, x):
        mean = v1.Variable(weights(3), use_resource=True)

        def update():
            with v1.control_dependencies([mean.assign(x[0])]):
                return v1.identity(x[0])

        return {"y": x - v1.cond(v1.reduce_max(x) > 100, update, mean.read_value)}

    return _session(tf, folder, build)
