"""A scalar whose value is not known: all those that a timing-only run reads from memory."""

from typing import Any, NoReturn

from ascendsim_isa.errors import KernelError


class Opaque:
    """A number that may be computed with and passed on, but never looked at."""

    def _same(self, *_: Any, **__: Any) -> "Opaque":
        return self

    def __divmod__(self, _: Any) -> tuple["Opaque", "Opaque"]:
        return self, self

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise self.refusal()

    def refusal(self) -> KernelError:
        return KernelError(
            "argument",
            "a scalar read from memory is used in a branch, an address or a Python conversion, "
            "and a timing-only run has no values",
            fix="run with values=True. For arithmetic alone, use operators or NumPy functions "
            "(np.sqrt), and .astype in place of float() or int().",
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


OPAQUE = Opaque()
