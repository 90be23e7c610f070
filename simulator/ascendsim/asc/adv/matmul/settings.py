"""All that a kernel sets on a Matmul, and the products and outputs that follow from it."""

from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from ascendsim import KernelError, asc
from ascendsim.asc.adv.matmul import link
from ascendsim.asc.adv.matmul.config import REFUSED_SWITCHES, MatmulConfig, MatmulType
from ascendsim.asc.adv.matmul.engine import Output, Panel, Product, Tensor, sum_type_of
from ascendsim.asc.adv.matmul.shapes import Shapes, Tile, shapes_of, size_of
from ascendsim.asc.adv.matmul.tiling import TCubeTiling

_KEEP = -1
_Modes = asc.QuantModes
# By the types of the sums and of C: without a scale, with one word, and with one for each column.
_PLAIN_MODES = {
    (asc.int32, asc.int32): _Modes.NoQuant,
    (asc.float32, asc.float32): _Modes.NoQuant,
    (asc.float32, asc.float16): _Modes.F322F16,
    (asc.float32, asc.bfloat16): _Modes.F322BF16,
}
_SCALED_MODES = {
    (asc.int32, asc.float16): (_Modes.DEQF16, _Modes.VDEQF16),
    (asc.int32, asc.bfloat16): (_Modes.QS322BF16_PRE, _Modes.VQS322BF16_PRE),
    (asc.int32, asc.int8): (_Modes.REQ8, _Modes.VREQ8),
    (asc.int32, asc.uint8): (_Modes.REQ8, _Modes.VREQ8),
    (asc.float32, asc.int8): (_Modes.QF322B8_PRE, _Modes.VQF322B8_PRE),
    (asc.float32, asc.uint8): (_Modes.QF322B8_PRE, _Modes.VQF322B8_PRE),
    (asc.float32, asc.float16): (_Modes.QF322F16_PRE, _Modes.VQF322F16_PRE),
    (asc.float32, asc.bfloat16): (_Modes.QF322BF16_PRE, _Modes.VQF322BF16_PRE),
    (asc.float32, asc.float32): (_Modes.QF322F32_PRE, _Modes.VQF322F32_PRE),
}


class Matrix(NamedTuple):
    gm: asc.GlobalTensor
    is_transposed: bool


class Operands(NamedTuple):
    a: Matrix
    b: Matrix
    bias: asc.GlobalTensor | None


def not_modelled(what: str) -> NoReturn:
    raise KernelError(
        "argument",
        f"{what} is not modelled",
        fix="write this multiply with load_data, mmad and fixpipe; docs/cube.md shows how.",
    )


def require_type(tensor: Tensor, declared: MatmulType, name: str) -> None:
    if not isinstance(tensor, Tensor):
        raise KernelError("argument", f"{name} must be a tensor, not {type(tensor).__name__}")
    if tensor.dtype is not declared.dtype:
        raise KernelError(
            "argument", f"{name} is {tensor.dtype}, and its MatmulType says {declared.dtype}"
        )


def _in_gm(tensor: asc.GlobalTensor, declared: MatmulType, name: str) -> asc.GlobalTensor:
    if not isinstance(tensor, asc.GlobalTensor):
        not_modelled(f"a Matmul whose {name} is no GlobalTensor")
    require_type(tensor, declared, name)
    return tensor[0:]  # The kernel may aim its own tensor elsewhere.


def _matrix(tensor: asc.GlobalTensor, transpose: bool, declared: MatmulType, name: str) -> Matrix:
    if transpose and not declared.is_trans:
        raise KernelError(
            "argument",
            f"{name} is given transposed, and its MatmulType does not allow that",
            fix="make the MatmulType with is_trans=True.",
        )
    return Matrix(_in_gm(tensor, declared, name), bool(transpose))


def _panel(matrix: Matrix, first: int, side: int, pitch: int, rows_run_along_k: bool) -> Panel:
    start = first * pitch if rows_run_along_k else first
    return Panel(matrix.gm[start:], side, pitch, rows_run_along_k)


class MatmulSettings:
    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: MatmulConfig | None = None,
        matmul_policy: int = 0,
    ) -> None:
        self._a_type = a
        self._b_type = b
        self._c_type = c
        self._bias_type = bias or c
        self._config = matmul_config or MatmulConfig()
        for name, declared in {"a": a, "b": b, "c": c, "bias": self._bias_type}.items():
            if not isinstance(declared, MatmulType):
                raise KernelError("argument", f"{name} of a Matmul must be a MatmulType")
            if declared.format != asc.CubeFormat.ND:
                not_modelled(f"a Matmul whose {name} is not in CubeFormat.ND")
            if declared.layout not in (asc.LayoutMode.NONE, asc.LayoutMode.NORMAL):
                not_modelled(f"a Matmul whose {name} has a layout other than NORMAL")
        for switch in REFUSED_SWITCHES:
            if getattr(self._config, switch):
                not_modelled(f"{switch} of a MatmulConfig")
        if matmul_policy:
            not_modelled("a matmul_policy")
        link.require_cube_core()
        self._known_shapes: Shapes | None = None
        self._a: Matrix | None = None
        self._b: Matrix | None = None
        self._bias: asc.GlobalTensor | None = None
        self._quant_word: int | None = None
        self._quant_words: asc.GlobalTensor | None = None
        self._hf32_trans_mode: bool | None = None
        self._remaining: Iterator[Tile] | None = None  # None: the iteration has not begun.

    def init(self, tiling: TCubeTiling) -> None:
        """Takes its shapes from a tiling."""
        operand_bytes = self._a_type.dtype.sizeof()
        self._known_shapes = shapes_of(tiling, self._config, operand_bytes, link.capacities())
        self._remaining = None

    def set_tensor_a(self, tensor: asc.GlobalTensor, transpose: bool = False) -> None:
        """A, from this core's corner on. Its rows keep the pitch of the whole matrix."""
        self._a = _matrix(tensor, transpose, self._a_type, "A")
        self._remaining = None

    def set_tensor_b(self, tensor: asc.GlobalTensor, transpose: bool = False) -> None:
        """B, from this core's corner on. It is k by n, or n by k if transposed."""
        self._b = _matrix(tensor, transpose, self._b_type, "B")
        self._remaining = None

    def set_bias(self, tensor: asc.GlobalTensor) -> None:
        """A number for each column, from this core's first on. The tiling must have `is_bias`."""
        self._require_switch("enable_set_bias", "set_bias")
        self._bias = _in_gm(tensor, self._bias_type, "the bias")
        self._remaining = None

    def disable_bias(self) -> None:
        """Takes back set_bias."""
        self._bias = None

    def set_tail(self, tail_m: int = -1, tail_n: int = -1, tail_k: int = -1) -> None:
        """Replaces the sizes of this core's share. -1 keeps one."""
        self._require_switch("enable_set_tail", "set_tail")
        shapes = self._shapes
        if tail_m != _KEEP:
            shapes.single_m = size_of(tail_m, "this core's m", 0)
        if tail_n != _KEEP:
            shapes.single_n = size_of(tail_n, "this core's n", 0)
        if tail_k != _KEEP:
            shapes.single_k = size_of(tail_k, "this core's k")
        self._remaining = None

    def set_single_shape(self, single_m: int, single_n: int, single_k: int) -> None:
        """The same as set_tail."""
        self.set_tail(single_m, single_n, single_k)

    def set_org_shape(
        self,
        org_m: int,
        org_n: int,
        org_ka: int,
        org_kb: int | None = None,
        org_kc: int | None = None,
    ) -> None:
        """Replaces the sizes of the whole matrices. `org_kc` is the pitch of C, by default n."""
        self._require_switch("enable_set_org_shape", "set_org_shape")
        shapes = self._shapes
        shapes.m = size_of(org_m, "org_m")
        shapes.n = size_of(org_n, "org_n")
        shapes.k_a = size_of(org_ka, "org_ka")
        shapes.k_b = size_of(org_kb or org_ka, "org_kb")
        shapes.c_pitch = size_of(org_kc or org_n, "org_kc")

    def set_quant_scalar(self, quant_scalar: int) -> None:
        """Scales all of C by one packed word."""
        self._require_switch("enable_quant_vector", "set_quant_scalar")
        self._quant_word = quant_scalar
        self._quant_words = None

    def set_quant_vector(self, quant_vector: asc.GlobalTensor) -> None:
        """Scales each column of C by a packed word of its own, from this core's first on."""
        self._require_switch("enable_quant_vector", "set_quant_vector")
        if not isinstance(quant_vector, asc.GlobalTensor) or quant_vector.dtype.bits != 64:
            raise KernelError("argument", "quant_vector must be a GlobalTensor of uint64")
        self._quant_words = quant_vector.reinterpret_cast(asc.uint64)
        self._quant_word = None

    def set_hf32(self, enable_hf32: bool = False, trans_mode: int = 0) -> None:
        """Rounds float32 operands to 10 bits of mantissa, as set_hf32_mode does."""
        self._hf32_trans_mode = bool(trans_mode) if enable_hf32 else None

    def _require_switch(self, switch: str, call: str) -> None:
        """With the switch off, the vendor's library leaves out the code that serves the call."""
        if not getattr(self._config, switch):
            raise KernelError(
                "argument",
                f"this Matmul's config has {switch}=False, which promises that {call} is never "
                "called",
                fix=f"make the MatmulConfig with {switch}=True, or drop the call.",
            )

    @property
    def _shapes(self) -> Shapes:
        if self._known_shapes is None:
            raise KernelError(
                "argument", "this Matmul has no tiling", fix="pass one to register_matmul or init."
            )
        return self._known_shapes

    def _operands(self) -> Operands:
        if self._a is None or self._b is None:
            raise KernelError(
                "argument",
                "this Matmul lacks an operand",
                fix="call set_tensor_a and set_tensor_b.",
            )
        if self._bias is not None and not self._shapes.has_bias:
            link.warn(
                "the bias is not added, since the tiling's is_bias is 0. Call enable_bias(True) "
                "on the host."
            )
            return Operands(self._a, self._b, None)
        return Operands(self._a, self._b, self._bias)

    def _product(self, operands: Operands, tile: Tile) -> Product:
        shapes = self._shapes
        a, b, bias = operands
        a_pitch = shapes.m if a.is_transposed else shapes.k_a
        b_pitch = shapes.k_b if b.is_transposed else shapes.n
        return Product(
            a=_panel(a, tile.first_row, tile.rows, a_pitch, not a.is_transposed),
            b=_panel(b, tile.first_column, tile.columns, b_pitch, b.is_transposed),
            k=shapes.single_k,
            bias=None if bias is None else bias[tile.first_column :],
            buffering=shapes.buffering,
            hf32_trans_mode=self._hf32_trans_mode,
        )

    def _output(self, pitch: int, tile: Tile, atomic: int, sub_block: int) -> Output:
        words = self._quant_words
        if words is not None:
            words = words[tile.first_column :]
        word = 0 if self._quant_word is None else self._quant_word
        return Output(pitch, self._conversion(), word, words, atomic, sub_block)

    def _conversion(self) -> asc.QuantModes:
        types = (sum_type_of(self._a_type.dtype), self._c_type.dtype)
        is_scaled = self._quant_word is not None or self._quant_words is not None
        if is_scaled and types in _SCALED_MODES:
            by_one_word, by_column = _SCALED_MODES[types]
            return by_one_word if self._quant_words is None else by_column
        if not is_scaled and types in _PLAIN_MODES:
            return _PLAIN_MODES[types]
        how = "with" if is_scaled else "without"
        raise KernelError(
            "argument",
            f"a Matmul cannot turn sums of {types[0]} into {types[1]} {how} a quant word",
            fix="give C the type of the sums; or a narrower one, with set_quant_scalar or "
            "set_quant_vector.",
        )
