"""A stand-in for NVIDIA's driver, which runs PTX on the CPU. It needs a C compiler.

The real cuda-bindings loads it as libcuda, so all of Kernlet's own code runs as it would with a GPU. It has
no asynchrony and no real timing: it says nothing of speed, nor of races between streams.
"""
