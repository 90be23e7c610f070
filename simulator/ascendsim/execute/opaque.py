"""A scalar whose value is not known, because a timing-only run has skipped what would give it."""

from enum import IntEnum
from typing import NoReturn

from ascendsim_isa.errors import KernelError


class Unknown(IntEnum):
    """Why a value is not known."""

    UNWRITTEN = 0  # Fresh memory is full of this mark.
    PLACEHOLDER = 1
    COMPUTED = 2
    STORED = 3
    STORED_EARLIER = 4
    PADDING = 5
    ATOMIC = 6


_ORIGINS = {
    Unknown.UNWRITTEN: "nothing has written it",
    Unknown.PLACEHOLDER: "it comes from a placeholder, which has no data",
    Unknown.COMPUTED: "the vector unit or the cube may have written it, and their work is skipped",
    Unknown.STORED: "this launch may have stored to it in GM, and stores are skipped",
    Unknown.STORED_EARLIER: "an earlier launch stored to its array, and stores are skipped",
    Unknown.PADDING: "it is the padding of a copy, which is skipped",
    Unknown.ATOMIC: "it comes from an atomic operation, which is skipped",
}
_COMPUTE_VALUES = (
    "compute the values, which is slower: Simulator(values=True), `ascendsim run` without "
    "--timing-only, or in a search explore(..., values=True) or --values."
)
_GIVE_DATA = (
    "if the array is an input, pass a NumPy array; an operator takes one as --input NAME=FILE, or "
    "explore(..., inputs={NAME: array}). Or "
)
_ARITHMETIC = (
    "For arithmetic alone, use operators or NumPy functions (np.sqrt), and .astype in place of "
    "float() or int()."
)


class Opaque:
    """A number that may be computed with and passed on, but never looked at."""

    why = Unknown.UNWRITTEN

    def __init__(self, why: Unknown) -> None:
        self.why = why

    def _same(self, *_: object, **__: object) -> "Opaque":
        return self

    def __divmod__(self, _: object) -> tuple["Opaque", "Opaque"]:
        return self, self

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise self.refusal()

    def refusal(self) -> KernelError:
        remedy = _COMPUTE_VALUES
        if self.why is Unknown.PLACEHOLDER:
            remedy = _GIVE_DATA + remedy
        return KernelError(
            "argument",
            "a scalar read from memory is used in a branch, an address or a Python conversion, "
            f"and this timing-only run does not know its value: {_ORIGINS[self.why]}",
            rule="without values, a scalar is known only if it comes from an array with data, "
            "directly or through copies to and within UB, or from set_value in UB.",
            fix=f"{remedy} {_ARITHMETIC}",
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = _same
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _same
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __invert__ = _same
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __neg__ = __pos__ = __abs__ = _same
    __lt__ = __le__ = __gt__ = __ge__ = __array_ufunc__ = astype = view = item = _same
    cast = ceildiv = max = min = _same  # pyasc's methods.
    __rdivmod__ = __divmod__
    __round__ = __floor__ = __ceil__ = __trunc__ = _same
    __eq__ = __ne__ = _same  # type: ignore[assignment]
    __bool__ = __index__ = __int__ = __float__ = __hash__ = _refuse

    def __repr__(self) -> str:
        return "<no value in a timing-only run>"

    def __format__(self, _: str) -> str:
        return repr(self)


BECAUSE: dict[int, Opaque] = {why: Opaque(why) for why in Unknown}
