"""accelerator.js's interface: arithmetic on boxed tensors, on a backend that a settings dict chooses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kernlet.backends.registry import start_backend
from kernlet.engine.memory import Box, keep
from kernlet.engine.tensor import Tensor, asarray
from kernlet.graph.core import FLOAT32
from kernlet.ops import math
from kernlet.ops.shapes import permute_dims
from kernlet.support.errors import InputError

LIBRARIES = {"tf": "cpu", "tf-cuda": "cuda"}


@dataclass(slots=True, eq=False)
class Binding(Box):
    """A box with one tensor in it."""

    obj: Tensor


class Util:
    """Elementwise arithmetic, which broadcasts. An operand is a Binding, a tensor, a number or a list."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        library = settings.get("use_lib") if isinstance(settings, Mapping) else None
        if not isinstance(library, str):
            raise InputError(
                f'settings need a "use_lib" of "tf", "tf-cuda" or a backend\'s name, got {settings!r}.'
            )
        self.settings = settings
        self._device = start_backend(LIBRARIES.get(library, library)).name

    def _open(self, value: Any) -> Tensor:
        return value.obj if type(value) is Binding else asarray(value, FLOAT32, device=self._device)

    def add(self, a: Any, b: Any) -> Binding:
        return Binding(math.add(self._open(a), self._open(b)))

    def sub(self, a: Any, b: Any) -> Binding:
        return Binding(math.subtract(self._open(a), self._open(b)))

    def linear_mul(self, a: Any, b: Any) -> Binding:
        """Elementwise, like the rest: not a matrix product."""
        return Binding(math.multiply(self._open(a), self._open(b)))

    def linear_div(self, a: Any, b: Any) -> Binding:
        return Binding(math.divide(self._open(a), self._open(b)))

    def pow(self, a: Any, b: Any) -> Binding:
        return Binding(math.pow(self._open(a), self._open(b)))

    def exp(self, a: Any) -> Binding:
        return Binding(math.exp(self._open(a)))

    def abs(self, a: Any) -> Binding:
        return Binding(math.abs(self._open(a)))

    def transpose(self, a: Any) -> Binding:
        """It reverses the axes."""
        x = self._open(a)
        return Binding(permute_dims(x, tuple(reversed(range(x.ndim)))))

    def linear_max(self, a: Any, b: Any) -> Binding:
        return Binding(math.maximum(self._open(a), self._open(b)))

    def linear_max_boolean(self, a: Any, b: Any) -> bool:
        """Whether a is greater than b. Each holds one value."""
        return bool(self._open(a) > self._open(b))


class Accelerator(Util):
    """`Accelerator({"use_lib": "tf"})` works on the CPU. "tf-cuda", or any backend's name, chooses that."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)

        def constant(value: float) -> Binding:
            return Binding(keep(self._open([value])))

        self.zero_arr, self.one_arr, self.two_arr, self.minus_one_arr = map(constant, (0, 1, 2, -1))
        self.zero_one, self.zero_zero_one, self.zero_zero_zero_one = map(constant, (0.1, 0.01, 0.001))

    def define_array(self, values: Any) -> Binding:
        """A float32 copy of a number, a nested list or an array."""
        return Binding(asarray(self._open(values), copy=True))

    def copy_obj(self, tensor: Any) -> Binding:
        """Boxes a tensor. Despite the name, nothing is copied."""
        return Binding(self._open(tensor))

    def get_array(self, binding: Any) -> Any:
        """The values, as a nested list."""
        return self._open(binding).tolist()

    def get_tensors(self, tensor: Any) -> list[Binding]:
        """A Binding for each element of a vector, of shape (1,) like the constants."""
        vector = self._open(tensor)
        if vector.ndim != 1:
            raise InputError(f"get_tensors needs a vector, got shape {vector.shape}.")
        return [Binding(element) for element in vector[:, None]]
