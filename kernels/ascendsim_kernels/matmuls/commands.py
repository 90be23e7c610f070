"""For `ascendsim run` and `explore`: inputs that go with `--shape MxKxN` and with each other."""

import math
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import ascendsim
from ascendsim import Derived, Input, Request
from ascendsim_kernels.attributes import output_type_name
from ascendsim_kernels.matmuls.floats import matmul
from ascendsim_kernels.matmuls.quant_host import quant_matmul
from ascendsim_kernels.matmuls.quant_rules import (
    HIFLOAT8_CODES,
    MX_SCALE_TYPE,
    PACKED_TYPES,
    mx_scale_shape,
)
from ascendsim_kernels.matmuls.tiling import search_grid, step_length

_DEFAULT_SHAPE = (1024, 1024, 1024)
_HIFLOAT8_NAMES = ("hifloat8", HIFLOAT8_CODES)
_MX_SCALE_NAMES = ("float8_e8m0", MX_SCALE_TYPE)
_INT8_SPREAD = 74  # The standard deviation of uniform int8 data.
_Y_SPREAD = 32  # Generated scales give y about this one, which suits every type of output.
_SIGNED_BIT = 1 << 46  # Of a packed word.


class _Names(NamedTuple):
    """What an operator calls its operands, and the options that transpose them."""

    a: str
    b: str
    transpose_a: str
    transpose_b: str


class _Sizes(NamedTuple):
    a_batch: tuple[int, ...]
    b_batch: tuple[int, ...]
    m: int
    k: int
    n: int
    transpose_a: bool
    transpose_b: bool

    @property
    def a_shape(self) -> tuple[int, ...]:
        if self.transpose_a:
            return (*self.a_batch, self.k, self.m)
        return (*self.a_batch, self.m, self.k)

    @property
    def b_shape(self) -> tuple[int, ...]:
        if self.transpose_b:
            return (*self.b_batch, self.n, self.k)
        return (*self.b_batch, self.k, self.n)

    @property
    def y_size(self) -> int:
        """Batch axes that do not broadcast are left to the operator, which refuses them."""
        axes = zip_longest(reversed(self.a_batch), reversed(self.b_batch), fillvalue=1)
        return math.prod(map(max, axes)) * self.m * self.n

    def __str__(self) -> str:
        return "x".join(map(str, (*self.a_batch, self.m, self.k, self.n)))


_MATMUL_NAMES = _Names("a", "b", "transpose_a", "transpose_b")
_QUANT_NAMES = _Names("x1", "x2", "transpose_x1", "transpose_x2")


def _sizes(request: Request, names: _Names) -> _Sizes:
    """From the operands whose shapes are known, and otherwise from `--shape`."""
    shape = _DEFAULT_SHAPE if request.shape is None else request.shape
    if len(shape) < 3:
        raise ValueError(
            f"the shape {list(shape)} is no MxKxN; give three sizes, such as 512x4096x1024, with "
            "any batch axes in front"
        )
    m, k, n = shape[-3:]
    transpose_a = bool(request.options.get(names.transpose_a))
    transpose_b = bool(request.options.get(names.transpose_b))
    stated = _Sizes(shape[:-3], shape[:-3], m, k, n, transpose_a, transpose_b)

    sizes = stated
    b_shape = request.shapes.get(names.b, ())
    if len(b_shape) >= 2:
        k, n = _untransposed(b_shape, transpose_b)
        sizes = sizes._replace(b_batch=b_shape[:-2], k=k, n=n)
    a_shape = request.shapes.get(names.a, ())
    if len(a_shape) >= 2:
        m, k = _untransposed(a_shape, transpose_a)
        sizes = sizes._replace(a_batch=a_shape[:-2], m=m, k=k)

    if request.shape is not None:
        _require_agreement(names.a, a_shape, stated.a_shape)
        _require_agreement(names.b, b_shape, stated.b_shape)
    return sizes


def _untransposed(shape: tuple[int, ...], is_transposed: bool) -> tuple[int, int]:
    """The rows and columns of the matrix that an operand stands for."""
    if is_transposed:
        return shape[-1], shape[-2]
    return shape[-2], shape[-1]


def _require_agreement(name: str, known: tuple[int, ...], stated: tuple[int, ...]) -> None:
    """The batch axes may differ, since they broadcast."""
    if known and known[-2:] != stated[-2:]:
        raise ValueError(f"{name} has the shape {list(known)}, and --shape says {list(stated)}")


def _operand_types(request: Request, names: _Names, default: str) -> tuple[str, str]:
    """An operand of which nothing is said has the type of the other."""
    a_type = request.types.get(names.a, request.types.get(names.b, default))
    return a_type, request.types.get(names.b, a_type)


def _derived(inputs: dict[str, Input], sizes: _Sizes, y_type: str) -> Derived:
    first = next(iter(inputs.values()))
    y_bytes = sizes.y_size * np.dtype(y_type).itemsize
    return Derived(inputs, title=f"{first.dtype} {sizes}", largest_output_bytes=y_bytes)


def _y_type(request: Request, default: str) -> str:
    return output_type_name(request.options.get("out_dtype") or default)


def _derive_matmul(request: Request) -> Derived:
    sizes = _sizes(request, _MATMUL_NAMES)
    a_type, b_type = _operand_types(request, _MATMUL_NAMES, "float16")
    inputs = {
        "a": Input(sizes.a_shape, a_type, low=-1, high=1),
        "b": Input(sizes.b_shape, b_type, low=-1, high=1),
        "bias": Input((sizes.n,), a_type, optional=True),
    }
    y_type = _y_type(request, "float32" if a_type == "float32" else "float16")
    return _derived(inputs, sizes, y_type)


def _as_hifloat8(numbers: NDArray[np.float32]) -> NDArray[np.uint8]:
    """The code of the next larger value, for numbers well within its range."""
    values = ascendsim.decode_hifloat8(np.arange(256, dtype=np.uint8))
    codes = np.argsort(values).astype(np.uint8)
    return codes[np.searchsorted(values[codes], numbers)]


def _as_words(scales: NDArray[np.float32]) -> NDArray[np.uint64]:
    """Packed words with an offset of 0. The Fixpipe ignores the low bits of each scale."""
    return scales.view(np.uint32).astype(np.uint64) | np.uint64(_SIGNED_BIT)


def _quantised_operand(shape: tuple[int, ...], dtype: str) -> Input:
    if dtype == "int8":
        return Input(shape, dtype, low=-128, high=127)
    if dtype in _HIFLOAT8_NAMES:
        return Input(shape, dtype, encode=_as_hifloat8)
    return Input(shape, dtype)


def _scale_type(request: Request, is_int8: bool) -> str:
    """Packed words, unless something in the call needs floats."""
    if "scale" in request.types:
        return request.types["scale"]
    if request.types.get("pertoken_scale") in _MX_SCALE_NAMES:
        return request.types["pertoken_scale"]
    is_raw = _y_type(request, "float16") == "int32"
    has_float_bias = is_int8 and request.types.get("bias", "int32") != "int32"
    if is_raw or has_float_bias or "pertoken_scale" in request.included:
        return "float32"
    return "uint64"


def _scales(request: Request, sizes: _Sizes, is_int8: bool) -> tuple[Input, Input]:
    """scale and pertoken_scale."""
    dtype = _scale_type(request, is_int8)
    if dtype in _MX_SCALE_NAMES:
        b_shape = mx_scale_shape(sizes.b_batch, sizes.n, sizes.k, sizes.transpose_b)
        a_shape = mx_scale_shape(sizes.a_batch, sizes.m, sizes.k, not sizes.transpose_a)
        return Input(b_shape, dtype, low=0.25, high=2), Input(a_shape, dtype, low=0.25, high=2)

    product_spread = _INT8_SPREAD**2 if is_int8 else 1
    typical = _Y_SPREAD / (product_spread * math.sqrt(max(1, sizes.k)))
    is_packed = dtype in PACKED_TYPES
    encode = _as_words if is_packed else None
    scale = Input((sizes.n,), dtype, low=typical / 2, high=3 * typical / 2, encode=encode)

    # A float scale needs a pertoken_scale, except for int8 operands with bfloat16 or int32 output.
    is_optional = is_packed or (is_int8 and _y_type(request, "float16") != "float16")
    return scale, Input((sizes.m,), "float32", low=0.5, high=1.5, optional=is_optional)


def _derive_quant_matmul(request: Request) -> Derived:
    sizes = _sizes(request, _QUANT_NAMES)
    x1_type, x2_type = _operand_types(request, _QUANT_NAMES, "int8")
    is_int8 = x1_type == "int8"
    scale, pertoken_scale = _scales(request, sizes, is_int8)
    bias_type = request.types.get("bias", "int32" if is_int8 else "float32")
    largest_bias = _INT8_SPREAD**2 if bias_type == "int32" else 2
    inputs = {
        "x1": _quantised_operand(sizes.a_shape, x1_type),
        "x2": _quantised_operand(sizes.b_shape, x2_type),
        "scale": scale,
        "offset": Input((sizes.n,), "float32", low=0, high=0, optional=True),  # As in the words.
        "bias": Input((sizes.n,), bias_type, low=-largest_bias, high=largest_bias, optional=True),
        "pertoken_scale": pertoken_scale,
    }
    return _derived(inputs, sizes, _y_type(request, "float16"))


MATMUL = ascendsim.Operator(
    name="matmul",
    function=matmul,
    inputs=ascendsim.FromRequest(_derive_matmul),
    outputs=("y",),
    grid=search_grid,
    bits=step_length,
    default_shape=_DEFAULT_SHAPE,
)

QUANT_MATMUL = ascendsim.Operator(
    name="quant_matmul",
    function=quant_matmul,
    inputs=ascendsim.FromRequest(_derive_quant_matmul),
    outputs=("y",),
    grid=search_grid,
    bits=step_length,
    default_shape=_DEFAULT_SHAPE,
    default_dtype="int8",
    exact_types=("int8",),
)
