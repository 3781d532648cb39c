"""What a format takes TensorFlow's ops and dtypes to mean."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kernlet.formats.tensorflow.ops import OPS
from kernlet.formats.tensorflow.registry import Table
from kernlet.graph.core import FLOAT32, STRING, UNKNOWN, DType

# TensorFlow's number for each dtype.
NUMBERS = {
    "FLOAT": 1,
    "DOUBLE": 2,
    "INT32": 3,
    "UINT8": 4,
    "INT16": 5,
    "INT8": 6,
    "STRING": 7,
    "COMPLEX64": 8,
    "INT64": 9,
    "BOOL": 10,
    "QINT8": 11,
    "QUINT8": 12,
    "QINT32": 13,
    "BFLOAT16": 14,
    "QINT16": 15,
    "QUINT16": 16,
    "UINT16": 17,
    "COMPLEX128": 18,
    "HALF": 19,
    "UINT32": 22,
    "UINT64": 23,
}
RESOURCE = 20
REFERENCE = 100  # added to the dtype of a variable in TensorFlow 1
_UNLIKE_NUMPY = {"FLOAT": FLOAT32, "BFLOAT16": FLOAT32, "HALF": FLOAT32, "STRING": STRING}


@dataclass(frozen=True)
class Dialect:
    name: str  # by which a pickle imports it
    ops: Table
    dtypes: Mapping[str, DType]  # by the keys of NUMBERS

    def dtype(self, value: str | int) -> DType:
        """From its name or its number in a file. Resources and variants are UNKNOWN."""
        return next((x for name, x in self.dtypes.items() if value in (f"DT_{name}", NUMBERS[name])), UNKNOWN)

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return pkgutil.resolve_name, (self.name,)


TENSORFLOW = Dialect(
    f"{__name__}:TENSORFLOW",
    OPS,
    {name: np.dtype(_UNLIKE_NUMPY.get(name, name.lower().removeprefix("q"))) for name in NUMBERS},
)
