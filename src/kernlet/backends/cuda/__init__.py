"""The `cuda` backend. It needs only NVIDIA's driver, which compiles the PTX that LLVM writes."""
