"""Reverse-mode differentiation. Each file of rules is named after that of its primitives in `graph/`."""

from kernlet.gradients import elementwise, movement, nested, products, reduction  # noqa: F401  # their rules
