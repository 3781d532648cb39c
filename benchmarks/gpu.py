"""Race the `cuda` backend against eager PyTorch and cuBLAS, in float32 with TF32 off."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

import kernlet as kl
from benchmarks.__main__ import positive_integer
from benchmarks.cases import TOLERANCE, relative_error
from benchmarks.gpu_models import SHAPES, Layers
from benchmarks.report import duel, table
from kernlet.backends.registry import start_backend

CALLS = 20  # in a turn
MODEL_TARGET, SGEMM_TARGET = 2.0, 0.7


class TorchLayers(Layers):
    """The calls that torchvision's and torch.nn's modules make, channels first."""

    relu, relu6, gelu = map(staticmethod, (functional.relu, functional.relu6, functional.gelu))
    channel_axis = 1

    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = device

    def convert(self, array: np.ndarray) -> torch.Tensor:
        order = {4: (3, 2, 0, 1), 2: (1, 0), 1: (0,)}[array.ndim]
        return torch.from_numpy(array.transpose(order).copy()).to(self.device)

    def kernel(self, *shape: int) -> Any:
        return self.made[next(self.places)] if self.is_warm else super().kernel(*shape)

    def statistics(self, channels: int) -> list[Any]:
        return (
            [self.made[next(self.places)] for _ in range(4)] if self.is_warm else super().statistics(channels)
        )

    def call(self, model: Any, x: Any) -> Any:
        self.is_warm = bool(self.made)  # then finding a weight costs no more than a module's attribute does
        return super().call(model, x)

    def conv(self, x: Any, channels: int | None, size: int = 1, stride: int = 1) -> Any:
        groups = 1 if channels else x.shape[1]
        weights = self.kernel(size, size, x.shape[1] // groups, channels or groups)
        y = functional.conv2d(x, weights, None, stride, size // 2, 1, groups)
        return functional.batch_norm(y, *self.statistics(y.shape[1]))

    def max_pool(self, x: Any) -> Any:
        return functional.max_pool2d(x, 3, 2, 1)

    def dense(self, x: Any, units: int) -> Any:
        return functional.linear(x, self.kernel(x.shape[-1], units), self.weight(-0.1, 0.1, units))

    def classify(self, x: Any) -> Any:
        return self.dense(x.mean((2, 3)), 1000).softmax(-1)

    def layer_norm(self, x: Any) -> Any:
        return functional.layer_norm(x, x.shape[-1:], *self.statistics(x.shape[-1])[2:])

    def attend(self, x: Any, heads: int) -> Any:
        parts = [self.dense(x, x.shape[-1]).unflatten(-1, (heads, -1)).transpose(1, 2) for _ in range(3)]
        return self.dense(
            functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2), x.shape[-1]
        )


class Contest(NamedTuple):
    name: str
    own: Callable[[], Any]
    peer: Callable[[], torch.Tensor]
    target: float


def contests(device: str, side: int) -> Iterator[Contest]:
    def both(*shape: int, seed: int = 0) -> tuple[kl.Tensor, torch.Tensor]:
        array = np.random.default_rng(seed).standard_normal(shape, np.float32)
        return kl.asarray(array, device="cuda"), torch.from_numpy(array).to(device)

    for model, shape in SHAPES.items():
        own, peer = both(*shape)
        peer = peer.permute(0, 3, 1, 2).contiguous() if peer.ndim == 4 else peer
        compiled = kl.jit(partial(Layers().call, model))
        yield Contest(
            model.__name__,
            partial(compiled, own),
            partial(TorchLayers(device).call, model, peer),
            MODEL_TARGET,
        )

    (left, a), (right, b) = both(side, side), both(side, side, seed=1)
    matrices = [kl.blas.pipeline.Tensor((side, side), x, device="cuda") for x in (left, right)]
    yield Contest(
        f"sgemm {side}", lambda: kl.blas.pipeline.sgemm(1, *matrices).obj, lambda: a @ b.T, SGEMM_TARGET
    )
    yield Contest(f"matmul {side}", lambda: left @ right, lambda: a @ b, SGEMM_TARGET)


def turn(function: Callable[[], Any]) -> float:
    """Both libraries use the primary context, so one wait serves either."""
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        function()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def race(contest: Contest, rounds: int) -> list[str]:
    cells, ratio = duel(lambda side: turn((contest.own, contest.peer)[side]), rounds)
    return [*cells, f"{contest.target}x, {'met' if ratio >= contest.target else 'missed'}"]


def check_sharing() -> None:
    """DLPack, in both directions."""
    theirs = torch.arange(8.0, device="cuda")
    doubled = kl.from_dlpack(theirs) * 2
    if torch.from_dlpack(kl.from_dlpack(theirs)).data_ptr() != theirs.data_ptr():
        raise SystemExit("DLPack copied a tensor")
    if not torch.equal(torch.from_dlpack(doubled), theirs * 2):
        raise SystemExit("DLPack changed a tensor")


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--rounds", type=positive_integer, default=12, help="default: %(default)s")
    parser.add_argument("--side", type=positive_integer, default=4096, help="of sgemm; default: %(default)s")
    parser.add_argument("--compare", action="store_true", help="time nothing, and keep PyTorch on the CPU")
    arguments = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    if not arguments.compare:
        check_sharing()
    rows = []
    for contest in contests("cpu" if arguments.compare else "cuda", arguments.side):
        print(f"Running {contest.name}", file=sys.stderr)
        error = max(relative_error(np.asarray(contest.own()), contest.peer().cpu().numpy()) for _ in range(2))
        if not error <= TOLERANCE:
            raise SystemExit(f"{contest.name} differs from PyTorch by {error:.1e}")
        rows.append(
            [contest.name, f"{error:.0e}", *([] if arguments.compare else race(contest, arguments.rounds))]
        )
    header = ["Work", "Difference", "Kernlet", "PyTorch", "Ratio", "Target"][: len(rows[0])]
    print(
        table(header, rows), f"{start_backend('cuda').describe()}; PyTorch {torch.__version__}.", sep="\n\n"
    )


if __name__ == "__main__":
    main()
