"""Each differentiable function's value and gradients, against those of JAX or PyTorch."""

import inspect
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet.backends.reference import ReferenceBackend
from kernlet.engine.control import cond, scan
from tests.compiler.harness import backend, graph_of, on_gpu
from tests.gradients import cases

LOOPS = cases.Loops(kl, kl.nn.sigmoid, scan, cond)
HEAVY = [name for name, call in cases.CALLS.items() if call in cases.HEAVY]

GIVE_NO_FLOATS = """all any argmax argmin argsort bitwise_and bitwise_invert bitwise_left_shift bitwise_or
bitwise_right_shift bitwise_xor count_nonzero equal greater greater_equal isfinite isin isinf isnan less
less_equal logical_and logical_not logical_or logical_xor max_pool_positions multinomial nonzero not_equal
searchsorted signbit"""
READ_NO_FLOATS = "arange empty empty_like eye from_dlpack one_hot ones ones_like zeros zeros_like"
NOT_OF_TENSORS = """broadcast_shapes can_cast custom_gradient dispose export finfo get_backend grad iinfo
isdtype jit keep list_backends load memory profile register_backend register_kernel remove_backend result_type
set_backend set_check_nans set_threads stop_gradient tidy time unregister_kernel value_and_grad"""
REFUSED = {
    "non_max_suppression": lambda x: kl.nn.non_max_suppression(x[None], x[:1], 1, pad=True)[1],
    "unique_all": lambda x: kl.unique_all(x).values,
    "unique_counts": lambda x: kl.unique_counts(x).values,
    "unique_inverse": lambda x: kl.unique_inverse(x).values,
    "unique_values": kl.unique_values,
}


@pytest.fixture(scope="module")
def recorded():
    with np.load(cases.RECORDING) as archive:
        yield archive


def check(name, on, recorded):
    call = cases.CALLS[name]
    function = next(getattr(home, call.name) for home in (kl, kl.nn, LOOPS) if hasattr(home, call.name))

    def value_and_gradients(*tensors):
        value, gradients = kl.value_and_grad(partial(call.total, function, kl))(list(tensors))
        return [value, *gradients]

    arrays = call.arrays()
    results = on.compile(graph_of(value_and_gradients, *arrays)).run(arrays)
    assert [x.shape for x in results[1:]] == [x.shape for x in arrays]
    found = [cases.digest(x) for x in results]
    wanted = np.split(recorded[name], np.cumsum([x.size for x in found[:-1]]))
    for ours, theirs in zip(found, wanted, strict=True):
        assert_allclose(ours, theirs, rtol=0, atol=5e-5 * max(np.abs(theirs).max(), 1), equal_nan=False)


@pytest.mark.parametrize("name", cases.CALLS)
def test_a_function(name, recorded):
    check(name, backend("avx2") if name in HEAVY else ReferenceBackend(), recorded)


@pytest.mark.parametrize("target", [on_gpu("webgpu"), on_gpu("cuda")])
@pytest.mark.parametrize("name", HEAVY)
def test_on_a_gpu(name, target, recorded):
    check(name, backend(target), recorded)


@pytest.mark.parametrize("name", REFUSED)
def test_a_function_without_a_gradient_is_refused(name):
    with pytest.raises(kl.UnsupportedError):
        kl.grad(lambda x: kl.sum(REFUSED[name](x)))(np.float32([0, 0, 1, 1]))


def test_every_public_function_has_a_case():
    public = {name for x in (kl, kl.nn) for name in x.__all__ if inspect.isfunction(getattr(x, name))}
    excused = {*f"{GIVE_NO_FLOATS} {READ_NO_FLOATS} {NOT_OF_TENSORS}".split(), *REFUSED}
    assert public - excused == {call.name for call in cases.CALLS.values() if call not in cases.LOOPS}
