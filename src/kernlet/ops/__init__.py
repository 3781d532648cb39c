"""Functions on tensors, and nothing else."""

from kernlet.ops import linalg, subscripts  # noqa: F401 (they register what Tensor's operators call)
