"""Lays Artifacts out in a WebAssembly memory, and runs them in wasmtime."""
