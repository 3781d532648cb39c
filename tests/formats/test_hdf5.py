"""Arrays are the same wherever and however a file holds them, whether or not they stay in its memory."""

import io

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet.formats.containers.hdf5 import open_hdf5

VALUES = np.arange(24).reshape(2, 3, 4)


def read(stream, name):
    with open_hdf5(stream) as content:
        return content.array(name)


@pytest.mark.parametrize("layout", [{}, {"chunks": (1, 3, 2)}, {"compression": "gzip"}])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", "<f2", "?"])
@pytest.mark.parametrize("userblock", [0, 512])
def test_layouts(layout, dtype, userblock):
    with h5py.File(stream := io.BytesIO(), "w", userblock_size=userblock) as file:
        file.create_dataset("aligned", data=VALUES.astype(dtype), **layout)
        file["odd"] = np.zeros(3, np.uint8)
        file.create_dataset("unaligned", data=VALUES.astype(dtype), **layout)
    for name in "aligned", "unaligned":
        assert_array_equal(array := read(stream, name), VALUES.astype(dtype))
        assert array.flags.aligned


@pytest.mark.parametrize("other", ["layers/dense", "optimizer/vars/0", "optimizer_weights/Adam"])
def test_weights_do_not_keep_an_optimizers_state_in_memory(other):
    with h5py.File(stream := io.BytesIO(), "w") as file:
        file["kernel"] = file[other] = VALUES
    assert read(stream, "kernel").flags.owndata == other.startswith("optimizer")
