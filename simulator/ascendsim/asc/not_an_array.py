"""Answers the habits that people bring from NumPy to tensors and registers."""

from typing import ClassVar, NoReturn

from ascendsim_isa.errors import KernelError


class NotAnArray:
    """Refuses operators and NumPy's functions. `INSTEAD` says what computes on the subclass."""

    __slots__ = ()
    INSTEAD: ClassVar[str]

    def _refuse_to_compute(self, *_: object, **__: object) -> NoReturn:
        raise KernelError(
            "argument",
            f"a {type(self).__name__} has no operators, and NumPy cannot compute on it",
            rule="a core computes only by instructions, each of which is given its destination.",
            fix=self.INSTEAD,
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __neg__ = _refuse_to_compute
    __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse_to_compute
    __matmul__ = __pow__ = _refuse_to_compute
    __array_ufunc__ = __array_function__ = _refuse_to_compute
