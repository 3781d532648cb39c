"""The calls of NVIDIA's driver API that Kernlet makes, with the C signatures of cuda.h and its rules."""

import atexit
import bisect
import ctypes
import functools
import graphlib
import itertools
import shutil
import subprocess
import tempfile
import threading
import time
import traceback
from ctypes import POINTER, c_char_p, c_float, c_int, c_uint, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from tests.gpu.emulator.translation import translate

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, INVALID_HANDLE, ILLEGAL_ADDRESS, UNKNOWN = (
    1,
    2,
    201,
    400,
    700,
    999,
)
DEVICE_SHIFT = 2**56
LEGACY_STREAM = 1
ATTRIBUTES = {16: 132, 75: 9, 76: 0}  # an H100's multiprocessors and compute capability

Handle = Size = c_uint64
SIGNATURES = {}


class KernelNode(ctypes.Structure):
    """CUDA_KERNEL_NODE_PARAMS_v2."""

    _fields_ = (
        ("function", Handle),
        ("shape", c_uint * 6),
        ("shared_bytes", c_uint),
        ("parameters", POINTER(c_void_p)),
        ("others", Handle * 3),
    )


class RefusedError(Exception):
    pass


def require(holds, status=INVALID_VALUE):
    if not holds:
        raise RefusedError(status)


def function(*types, needs_context=True):
    def register(method):
        SIGNATURES[method.__name__] = ctypes.CFUNCTYPE(c_int, *types), needs_context
        return method

    return register


def library(source, path, *flags):
    command = [
        "cc",
        "-shared",
        "-fPIC",
        "-fwrapv",
        "-ffp-contract=off",
        "-pipe",
        "-w",
        "-xc",
        "-",
        "-o",
        path,
    ]
    subprocess.run([*command, *flags, "-lm"], input=source, text=True, check=True)
    return path


class Driver:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp())
        atexit.register(shutil.rmtree, self.folder, ignore_errors=True)
        self.objects, self.numbers = {}, itertools.count(16)
        self.memory, self.starts, self.free_bytes = {}, [], 2**34
        self.calls, self.fault, self.waits = [], None, []
        self.contexts, self.lock = threading.local(), threading.RLock()
        source = Path(__file__).with_name("runner.c").read_text("utf-8")
        path = library(source, self.folder / "libcuda.so.1", "-O2", "-Wl,-soname,libcuda.so.1")
        self.runner = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        self.runner.run.restype = c_char_p
        self.callbacks = {name.encode(): self._callback(name) for name in SIGNATURES}
        self.find = ctypes.CFUNCTYPE(c_void_p, c_char_p, c_int)(
            lambda name, _: ctypes.cast(self.callbacks.get(name), c_void_p).value
        )
        c_void_p.in_dll(self.runner, "find_function").value = ctypes.cast(self.find, c_void_p).value
        c_uint64.in_dll(self.runner, "device_shift").value = DEVICE_SHIFT
        self.compiled = functools.cache(self._compile)

    def _callback(self, name):
        signature, needs_context = SIGNATURES[name]

        def call(*arguments):
            self.calls.append(name)
            del self.calls[:-10_000]
            try:
                require(getattr(self.contexts, "depth", 0) or not needs_context, INVALID_CONTEXT)
                with self.lock:
                    getattr(self, name)(*arguments)
            except RefusedError as refusal:
                return refusal.args[0]
            except Exception:
                traceback.print_exc()
                return UNKNOWN
            return 0

        return signature(call)

    def _add(self, result, value):
        result[0] = next(self.numbers)
        self.objects[result[0]] = value

    def _get(self, handle):
        require(handle in self.objects, INVALID_HANDLE)
        return self.objects[handle]

    def _remove(self, handle):
        self._get(handle)
        del self.objects[handle]

    # The device and its context

    @function(c_uint, needs_context=False)
    def cuInit(self, flags):
        require(flags == 0)

    @function(POINTER(c_int), c_int, needs_context=False)
    def cuDeviceGet(self, result, ordinal):
        result[0] = ordinal

    @function(c_void_p, c_int, c_int, needs_context=False)
    def cuDeviceGetName(self, name, length, device):
        ctypes.memmove(name, b"Emulator\0", 9)

    @function(POINTER(c_int), c_int, c_int, needs_context=False)
    def cuDeviceGetAttribute(self, result, attribute, device):
        result[0] = ATTRIBUTES[attribute]

    @function(POINTER(Handle), c_int, needs_context=False)
    def cuDevicePrimaryCtxRetain(self, result, device):
        self._add(result, "context")

    @function(Handle, needs_context=False)
    def cuCtxPushCurrent(self, context):
        require(self._get(context) == "context")
        self.contexts.depth = getattr(self.contexts, "depth", 0) + 1

    @function(POINTER(Handle))
    def cuCtxPopCurrent(self, result):
        self.contexts.depth -= 1

    @function()
    def cuCtxSynchronize(self):
        pass

    @function(Handle)
    def cuStreamSynchronize(self, stream):
        require(stream == LEGACY_STREAM)

    # Memory

    @function(POINTER(Handle), Size)
    def cuMemAlloc(self, result, size):
        require(size)
        require(size <= self.free_bytes, OUT_OF_MEMORY)
        block = np.full(size + 256, 0xFF, np.uint8)  # NaN, as floats
        block = block[-block.ctypes.data % 256 :][:size]
        result[0] = block.ctypes.data + DEVICE_SHIFT
        self.memory[result[0]] = block
        bisect.insort(self.starts, result[0])
        self.free_bytes -= size

    @function(Handle)
    def cuMemFree(self, address):
        require(address in self.memory)
        self.starts.remove(address)
        self.free_bytes += self.memory.pop(address).size

    def _range(self, address):
        start = self.starts[bisect.bisect_right(self.starts, address) - 1]
        return (start, start + self.memory[start].size) if start <= address else (0, 0)

    def host_address(self, address, size):
        require(address + size <= self._range(address)[1])
        return address - DEVICE_SHIFT

    @function(Handle, c_void_p, Size)
    def cuMemcpyHtoD(self, target, source, size):
        ctypes.memmove(self.host_address(target, size), source, size)

    @function(c_void_p, Handle, Size)
    def cuMemcpyDtoH(self, target, source, size):
        ctypes.memmove(target, self.host_address(source, size), size)

    # Kernels

    def _compile(self, ptx):
        translation = translate(ptx.decode())
        path = library(translation.source, self.folder / f"{next(self.numbers)}.so", "-nostartfiles")
        kernel = ctypes.CDLL(path).kernel
        path.unlink()
        return translation, kernel

    @function(POINTER(Handle), c_char_p)
    def cuModuleLoadData(self, result, ptx):
        self._add(result, self.compiled(ptx))

    @function(Handle)
    def cuModuleUnload(self, module):
        self._remove(module)

    @function(POINTER(Handle), Handle, c_char_p)
    def cuModuleGetFunction(self, result, module, name):
        require(self._get(module)[0].name == name.decode())
        result[0] = module

    def _launch_of(self, function, shape, shared_bytes, parameters):
        """The driver copies the parameters at once."""
        translation, _ = self._get(function)
        blocks, *rest, threads, height, depth = shape
        require(0 < blocks < 2**31 and 0 < threads <= translation.most_threads)
        require(
            [*rest, height, depth, shared_bytes] == [1, 1, 1, 1, 0] and translation.shared_bytes <= 48 * 1024
        )
        words = [ctypes.string_at(parameters[i], size) for i, size in enumerate(translation.parameter_bytes)]
        return function, blocks, threads, [int.from_bytes(word, "little") for word in words]

    def _run(self, function, blocks, threads, values):
        translation, kernel = self._get(function)
        ends = [end for value in set(values) if value > 2**32 for end in self._range(value)]
        parameters, allowed = ((c_uint64 * len(words))(*words) for words in (values, ends))
        sizes = blocks, threads, translation.registers, translation.shared_bytes
        if fault := self.runner.run(kernel, *sizes, parameters, allowed, len(ends) // 2):
            self.fault = f"{translation.name}: {fault.decode()}"
            print(self.fault)
            raise RefusedError(ILLEGAL_ADDRESS)

    @function(Handle, *[c_uint] * 7, Handle, POINTER(c_void_p), c_void_p)
    def cuLaunchKernel(self, function, *arguments):
        *shape, shared_bytes, stream, parameters, extra = arguments
        require(stream == LEGACY_STREAM and not extra)
        self._run(*self._launch_of(function, shape, shared_bytes, parameters))

    # Graphs: each is its nodes' launches and dependencies, by handle.

    def _node_launch(self, node):
        require(not any(node.others))
        return self._launch_of(node.function, node.shape, node.shared_bytes, node.parameters)

    @function(POINTER(Handle), c_uint)
    def cuGraphCreate(self, result, flags):
        self._add(result, {})

    @function(POINTER(Handle), Handle, POINTER(Handle), Size, POINTER(KernelNode))
    def cuGraphAddKernelNode(self, result, graph, dependencies, count, node):
        result[0] = next(self.numbers)
        self._get(graph)[result[0]] = self._node_launch(node[0]), dependencies[:count]

    @function(POINTER(Handle), Handle, c_uint64)
    def cuGraphInstantiateWithFlags(self, result, graph, flags):
        nodes = self._get(graph)
        # Backwards, so that a missing dependency shows.
        order = graphlib.TopologicalSorter({node: nodes[node][1] for node in reversed(nodes)}).static_order()
        self._add(result, (graph, {node: nodes[node][0] for node in order}))

    @function(Handle, Handle, POINTER(KernelNode))
    def cuGraphExecKernelNodeSetParams(self, executable, handle, node):
        graph, launches = self._get(executable)
        require(handle in self._get(graph))
        launches[handle] = self._node_launch(node[0])

    @function(Handle, Handle)
    def cuGraphLaunch(self, executable, stream):
        require(stream == LEGACY_STREAM)
        for launch in self._get(executable)[1].values():
            self._run(*launch)

    @function(Handle)
    def cuGraphDestroy(self, graph):
        self._remove(graph)

    @function(Handle)
    def cuGraphExecDestroy(self, executable):
        self._remove(executable)

    # Events

    @function(POINTER(Handle), c_uint)
    def cuEventCreate(self, result, flags):
        self._add(result, [])

    @function(Handle, Handle)
    def cuEventRecord(self, event, stream):
        self._get(event)[:] = [time.perf_counter()]

    @function(Handle)
    def cuEventSynchronize(self, event):
        self._get(event)

    @function(POINTER(c_float), Handle, Handle)
    def cuEventElapsedTime(self, result, start, end):
        result[0] = (self._get(end)[0] - self._get(start)[0]) * 1e3

    @function(Handle, Handle, c_uint)
    def cuStreamWaitEvent(self, stream, event, flags):
        require(self._get(event))
        self.waits.append(stream)

    @function(Handle)
    def cuEventDestroy(self, event):
        self._remove(event)


@functools.cache
def install():
    """Before anything else in the process looks for the driver."""
    return Driver()
