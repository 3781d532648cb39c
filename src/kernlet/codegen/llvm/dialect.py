"""What LLVM IR has to say differently for one target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    triple: str
    index_bits: int = 64
    attributes: str = ""
    convention: str = ""  # by which kernels are called, if it is not the usual one
    pause: tuple[str, ...] = ()  # the intrinsic for a spinning thread, then its arguments
    # A constant offset below this goes in the load or store itself. WebAssembly needs to be told so, and
    # elsewhere it halves LLVM's time, which goes into finding that out.
    largest_offset: int = 0
    # With relaxed SIMD, LLVM turns a choice between compared floats into an instruction that may lose a NaN.
    exact_choices: bool = False
    saturates: bool = True  # whether a vector of floats has a saturating conversion to integers
    # Assembly for a multiply-add in place. LLVM would overwrite a factor, and then run out of registers.
    accumulate: str = ""
    # The function that calls a kernel by its number, where there are no addresses of code.
    dispatcher: str = ""
