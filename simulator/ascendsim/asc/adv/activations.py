"""Sigmoid, and the activations that are built on it."""

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.lanewise import Lanewise
from ascendsim.asc.adv.operands import Call
from ascendsim.asc.adv.registers import constant


def _one_plus_exp(x: reg.RegTensor, factor: float, mask: reg.MaskReg) -> reg.RegTensor:
    """exp(x * factor) + 1."""
    result = reg.RegTensor(x.dtype)
    reg.muls(result, x, factor, mask)
    reg.exp(result, result, mask)
    reg.adds(result, result, 1.0, mask)
    return result


def _sigmoid(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    y = _one_plus_exp(x, -1.0, mask)
    one = constant(1.0)
    reg.div(y, one, y, mask)
    return y


def _swish(x: reg.RegTensor, beta: float, mask: reg.MaskReg) -> reg.RegTensor:
    y = _one_plus_exp(x, -beta, mask)
    reg.div(y, x, y, mask)
    return y


def _silu(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    return _swish(x, 1.0, mask)


def _faster_gelu(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    return _swish(x, 1.702, mask)


def _swiglu(x: reg.RegTensor, gate: reg.RegTensor, beta: float, mask: reg.MaskReg) -> reg.RegTensor:
    y = _swish(gate, beta, mask)
    reg.mul(y, x, y, mask)
    return y


def _gelu(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    """x * sigmoid(u), in a form in which no exponential can overflow."""
    u = reg.RegTensor(x.dtype)
    reg.mul(u, x, x, mask)
    reg.mul(u, u, x, mask)
    reg.muls(u, u, 0.044715, mask)
    reg.add(u, u, x, mask)
    reg.muls(u, u, 1.5957691216057308, mask)  # sqrt(8 / pi).

    damping = reg.RegTensor(x.dtype)
    reg.mins(damping, u, 0.0, mask)
    reg.exp(damping, damping, mask)

    reg.abs(u, u, mask)
    y = _one_plus_exp(u, -1.0, mask)
    reg.div(y, x, y, mask)
    reg.mul(y, damping, y, mask)
    return y


_SIGMOID = Lanewise("sigmoid", _sigmoid, widens=True)
_SILU = Lanewise("silu", _silu, widens=False)
_SWISH = Lanewise("swish", _swish, widens=False)
_SWIGLU = Lanewise("swiglu", _swiglu, widens=True)
_GELU = Lanewise("gelu", _gelu, widens=False)
_WIDENED_GELU = Lanewise("gelu", _gelu, widens=True)
_FASTER_GELU = Lanewise("faster_gelu", _faster_gelu, widens=False)
_WIDENED_FASTER_GELU = Lanewise("faster_gelu", _faster_gelu, widens=True)


def sigmoid(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """1 / (1 + exp(-x)). Halves are widened."""
    _SIGMOID(dst, {"src": src}, count, temp_buffer)


def silu(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """x / (1 + exp(-x))."""
    _SILU(dst, {"src": src}, count, temp_buffer)


def swish(
    dst: asc.LocalTensor, src: asc.LocalTensor, count: int | None = None, beta: float = 1.0
) -> None:
    """x / (1 + exp(-beta * x))."""
    _SWISH(dst, {"src": src}, count, None, beta=beta)


def swiglu(
    dst_tensor: asc.LocalTensor,
    src_tensor0: asc.LocalTensor,
    src_tensor1: asc.LocalTensor,
    scalar_value: float = 1.0,
    shared_tmp_buffer: asc.LocalTensor | None = None,
    cal_count: int | None = None,
) -> None:
    """src_tensor0 * swish(src_tensor1), with scalar_value as beta. Halves are widened.

    The steps are assumed: those of swish, and a multiply.
    """
    sources = {"src_tensor0": src_tensor0, "src_tensor1": src_tensor1}
    _SWIGLU(dst_tensor, sources, cal_count, shared_tmp_buffer, scalar_value=scalar_value)


def gelu(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    high_precision: bool = False,
) -> None:
    """GELU in its tanh form. Halves are widened only with high_precision."""
    if Call("gelu").flag("high_precision", high_precision):
        _WIDENED_GELU(dst, {"src": src}, count, temp_buffer)
    else:
        _GELU(dst, {"src": src}, count, temp_buffer)


def faster_gelu(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    high_precision: bool = False,
) -> None:
    """x / (1 + exp(-1.702 * x)). Halves are widened only with high_precision."""
    if Call("faster_gelu").flag("high_precision", high_precision):
        _WIDENED_FASTER_GELU(dst, {"src": src}, count, temp_buffer)
    else:
        _FASTER_GELU(dst, {"src": src}, count, temp_buffer)
