"""Schedules for GPUs, shared by WebGPU and CUDA. They read a GpuTarget's description, never its name.

A unit of a launch is one *workgroup* of threads, which have some *local* memory in common. An *item* is
the work that ends in one stored vector or row, and a *team* is the threads of a workgroup that share one.
Vectors have four lanes where the columns are a multiple of four, and otherwise one.
"""
