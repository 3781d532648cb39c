"""Has NVIDIA's ptxas assemble every kernel of some models, as the driver would.

python -m tests.gpu.assembling MODEL...    # at batch 1 and 32
"""

import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import kernlet as kl
from kernlet.backends.cuda.ptx import cuda_target, ptx_of
from kernlet.compiler.gpu.lowering import lower
from kernlet.compiler.passes import optimize
from kernlet.engine.tracing import trace

MULTIPROCESSORS = {"sm_75": 40, "sm_90": 132}  # a T4 and an H100


def ptxas():
    """From the package nvidia-cuda-nvcc-cu12, or else from a toolkit."""
    packages = importlib.util.find_spec("nvidia")
    found = [
        path
        for root in (packages.submodule_search_locations if packages else ())
        for path in Path(root).glob("*/bin/ptxas")
    ]
    path = found[0] if found else shutil.which("ptxas")
    assert path, "these tests need ptxas: install the dependency group `gpu`"
    return path


def spills(graph, architecture):
    """The bytes that each distinct kernel spills or keeps on a stack, with its label."""
    program = lower(optimize(graph), cuda_target(MULTIPROCESSORS[architecture]))
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for ptx, label in {ptx_of(launch.kernel): launch.label for launch in program.launches()}.items():
            Path(folder, "kernel.ptx").write_bytes(ptx)
            command = [ptxas(), f"-arch={architecture}", "-v", "--warning-as-error", "kernel.ptx"]
            report = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr
            sizes = re.search(r"(\d+) bytes stack frame, (\d+) bytes spill stores", report).groups()
            results.append((label, sum(map(int, sizes))))
    return results


def main(sources):
    failed = False
    for source in sources:
        model = kl.load(source)
        (spec,) = model.inputs
        for batch in (1, 32):
            graph = trace(lambda x, model=model: [model(x)], [((batch, *spec.shape[1:]), spec.dtype)])
            for architecture in MULTIPROCESSORS:
                results = spills(graph, architecture)
                spilled = [result for result in results if result[1]]
                print(
                    f"{source}, batch {batch}, {architecture}: {len(results)} kernels, spills: {spilled}",
                    flush=True,
                )
                failed |= bool(spilled)
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
