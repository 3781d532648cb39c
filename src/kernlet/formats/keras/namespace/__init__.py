"""Keras's, TensorFlow's and NumPy's names, for code that was written against them. Nothing else is reachable.

A dtype is its name here, and a shape is a tuple.
"""

from kernlet.formats.keras.namespace.lookup import Namespace
from kernlet.formats.keras.namespace.members import Function, Module

__all__ = ["Function", "Module", "Namespace"]
