"""Makes the TCubeTiling of a Matmul. As the vendor's do, the methods give 0, or -1 on failure."""

from typing import TYPE_CHECKING, NamedTuple

from ascendsim.asc.adv.matmul.engine import FRACTAL_ROWS, Capacities
from ascendsim.asc.adv.matmul.link import capacities
from ascendsim.asc.adv.matmul.tiling import TCubeTiling
from ascendsim.asc.lib.cutting import FREE, Cut, Depths, Wishes, cut_depth, cut_result
from ascendsim.asc.lib.host_enums import (
    CubeFormat,
    DataType,
    DequantType,
    MatrixMadType,
    MatrixTraverse,
    ScheduleType,
    TPosition,
)
from ascendsim.run.simulator import active
from ascendsim_isa.spelling import lacking_method

__all__ = [
    "BatchMatmulTiling",
    "CubeFormat",
    "DataType",
    "DequantType",
    "MatmulApiTiling",
    "MatrixMadType",
    "MatrixTraverse",
    "MultiCoreMatmulTiling",
    "PlatformAscendC",
    "ScheduleType",
    "TPosition",
    "get_ascendc_platform",
]

_DONE = 0
_FAILED = -1
_OPERAND_BYTES = {
    DataType.DT_FLOAT: 4,
    DataType.DT_FLOAT16: 2,
    DataType.DT_BF16: 2,
    DataType.DT_INT8: 1,
}


class PlatformAscendC(NamedTuple):
    """What a tiling must fit."""

    vector_cores: int
    capacities: Capacities


def get_ascendc_platform() -> PlatformAscendC:
    """The cores and the memories of the part that is simulated."""
    return PlatformAscendC(active().device.vector_cores, capacities())


class _Choice(NamedTuple):
    rows: Cut
    columns: Cut
    depths: Depths


class MatmulApiTiling:
    """Tiles a Matmul for one core. Set the types and the shape, then call get_tiling."""

    def __init__(self, platform: PlatformAscendC | None = None, /) -> None:
        self._platform = platform or get_ascendc_platform()
        self._room = self._platform.capacities
        self._cores = 1
        self._operand_types = [DataType.DT_FLOAT16, DataType.DT_FLOAT16]
        self._shape: tuple[int, int, int] | None = None
        self._whole_shape: tuple[int, int, int, int] | None = None
        self._wishes = [Wishes(), Wishes(), Wishes()]  # For m, n and k.
        self._passed_on: dict[str, int] = {}  # Fields of the tiling that need no choosing.
        self._choice: _Choice | None = None

    def set_a_type(
        self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool = False
    ) -> int:
        """Only the size of its elements matters to the tiling."""
        self._operand_types[0] = data_type
        return _DONE

    def set_b_type(
        self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool = False
    ) -> int:
        """As set_a_type."""
        self._operand_types[1] = data_type
        return _DONE

    def set_c_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        """The tiling suits a C of any type, in GM or in UB."""
        return _DONE

    def set_bias_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        """The tiling suits a bias of any type. enable_bias turns it on."""
        return _DONE

    def set_shape(self, m: int, n: int, k: int) -> int:
        """The multiply to cut. -1 takes a size from set_org_shape."""
        self._shape = (int(m), int(n), int(k))
        return _DONE

    def set_org_shape(
        self,
        org_m_in: int,
        org_n_in: int,
        org_k_in: int = FREE,
        org_kb_in: int = FREE,
        *,
        org_ka_in: int = FREE,
    ) -> int:
        """The whole matrices, which give the pitches. A and B may differ in k."""
        k_a = int(max(org_k_in, org_ka_in))
        k_b = k_a if org_kb_in == FREE else int(org_kb_in)
        self._whole_shape = (int(org_m_in), int(org_n_in), k_a, k_b)
        return _DONE

    def enable_bias(self, is_bias_in: bool = False) -> int:
        """Whether the kernel may set a bias."""
        self._passed_on["is_bias"] = int(bool(is_bias_in))
        return _DONE

    def set_traverse(self, traverse: MatrixTraverse) -> int:
        """Which axis runs fastest through a core's tiles."""
        self._passed_on["iterate_order"] = int(traverse is MatrixTraverse.FIRSTN)
        return _DONE

    def set_fix_split(self, base_m_in: int = -1, base_n_in: int = -1, base_k_in: int = -1) -> int:
        """Fixes sizes of the base block, in multiples of 16."""
        bases = (base_m_in, base_n_in, base_k_in)
        if any(base != FREE and (base < 1 or base % FRACTAL_ROWS) for base in bases):
            return _FAILED
        return self._wish("base", *bases)

    def set_split_range(
        self,
        max_base_m: int = -1,
        max_base_n: int = -1,
        max_base_k: int = -1,
        min_base_m: int = -1,
        min_base_n: int = -1,
        min_base_k: int = -1,
    ) -> int:
        """Bounds the base block."""
        upper = self._wish("most_base", max_base_m, max_base_n, max_base_k)
        lower = self._wish("least_base", min_base_m, min_base_n, min_base_k)
        return _FAILED if _FAILED in (upper, lower) else _DONE

    def set_buffer_space(
        self, l1_size: int = -1, l0_c_size: int = -1, ub_size: int = -1, bt_size: int = -1
    ) -> int:
        """The bytes that the Matmul may use. -1 means all."""
        whole = self._platform.capacities
        l1 = whole.l1 if l1_size == FREE else min(l1_size, whole.l1)
        l0c = whole.l0c if l0_c_size == FREE else min(l0_c_size, whole.l0c)
        self._room = whole._replace(l1=l1, l0c=l0c)
        return _DONE

    def set_a_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        """The axes of a batch of A, which the kernel finds in the tiling."""
        return self._set_layout("a", b=b, s=s, n=n, g=g, d=d)

    def set_b_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        """As set_a_layout."""
        return self._set_layout("b", b=b, s=s, n=n, g=g, d=d)

    def set_c_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        """As set_a_layout."""
        return self._set_layout("c", b=b, s1=s, n=n, g=g, s2=d)

    def set_batch_num(self, batch: int) -> int:
        """The matrices in one iterate_batch. Each of them is then left whole, for one core."""
        self._passed_on["batch_num"] = batch
        return _DONE

    def set_batch_info_for_normal(self, batch_a: int, batch_b: int, m: int, n: int, k: int) -> int:
        """The three layouts and the batch, for matrices that lie one after another."""
        self.set_a_layout(batch_a, m, 1, 1, k)
        self.set_b_layout(batch_b, n, 1, 1, k)
        self.set_c_layout(max(batch_a, batch_b), m, 1, 1, n)
        return self.set_batch_num(max(batch_a, batch_b))

    def set_dequant_type(self, dequant_type: DequantType) -> int:
        """The tiling suits either kind."""
        return _DONE

    def set_mad_type(self, mad_type: MatrixMadType) -> int:
        """MXMODE is not offered."""
        return _FAILED if mad_type is MatrixMadType.MXMODE else _DONE

    def get_tiling(self, tiling: TCubeTiling) -> int:
        """Fills its argument. On failure, that is left as it was."""
        self._choice = None
        sizes = self._sizes()
        if sizes is None or not all(kind in _OPERAND_BYTES for kind in self._operand_types):
            return _FAILED
        m, n, k = sizes
        m_wishes, n_wishes, k_wishes = self._wishes
        cores = 1 if self._passed_on.get("batch_num") else self._cores
        cuts = cut_result(m, n, cores, m_wishes, n_wishes, self._room.l0c)
        if cuts is None or k_wishes.single not in (FREE, k):
            return _FAILED
        rows, columns = cuts
        operand_bytes = max(_OPERAND_BYTES[kind] for kind in self._operand_types)
        depths = cut_depth(k, rows.base, columns.base, operand_bytes, k_wishes, self._room)
        if depths is None:
            return _FAILED
        self._choice = _Choice(rows, columns, depths)
        for name, value in (self._fields(self._choice, sizes) | self._passed_on).items():
            setattr(tiling, name, value)
        return _DONE

    def get_base_m(self) -> int:
        """The base_m that the last get_tiling chose."""
        return self._choice.rows.base if self._choice else _FAILED

    def get_base_n(self) -> int:
        """The base_n that the last get_tiling chose."""
        return self._choice.columns.base if self._choice else _FAILED

    def get_base_k(self) -> int:
        """The base_k that the last get_tiling chose."""
        return self._choice.depths.base_k if self._choice else _FAILED

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise lacking_method(self, name)

    def _wish(self, field: str, *sizes: int) -> int:
        for axis, size in enumerate(sizes):
            self._wishes[axis] = self._wishes[axis]._replace(**{field: int(size)})
        return _DONE if all(size == FREE or size > 0 for size in sizes) else _FAILED

    def _set_layout(self, matrix: str, **axes: int) -> int:
        for axis, size in axes.items():
            self._passed_on[f"{matrix}_layout_info_{axis}"] = size
        return _DONE

    def _sizes(self) -> tuple[int, int, int] | None:
        unset = (FREE, FREE, FREE)
        pairs = zip(self._shape or unset, self._whole_shape or unset, strict=False)
        m, n, k = (whole if size == FREE else size for size, whole in pairs)
        return (m, n, k) if min(m, n, k) > 0 else None

    def _fields(self, choice: _Choice, sizes: tuple[int, int, int]) -> dict[str, int]:
        rows, columns, depths = choice
        k = sizes[-1]
        m, n, k_a, k_b = self._whole_shape or (*sizes, k)
        return {
            "used_core_num": rows.cores * columns.cores,
            "m": m,
            "n": n,
            "k_a": k_a,
            "k_b": k_b,
            "single_core_m": rows.single,
            "single_core_n": columns.single,
            "single_core_k": k,
            "base_m": rows.base,
            "base_n": columns.base,
            "base_k": depths.base_k,
            "step_m": 1,
            "step_n": 1,
            "step_k_a": depths.step_k,
            "step_k_b": depths.step_k,
            "depth_a1": depths.step_k * depths.l1_buffers,
            "depth_b1": depths.step_k * depths.l1_buffers,
            "db_l0a": depths.l0a_buffers,
            "db_l0b": depths.l0b_buffers,
            "db_l0c": depths.l0c_buffers,
        }


class BatchMatmulTiling(MatmulApiTiling):
    """Tiles one matrix of a batch."""


class MultiCoreMatmulTiling(MatmulApiTiling):
    """Also cuts C among the cores that make Matmul calls: vector cores, unless it is cube-only."""

    def __init__(self, platform: PlatformAscendC | None = None, /) -> None:
        super().__init__(platform)
        self._cores = self._platform.vector_cores

    def set_dim(self, dim: int) -> int:
        """The most cores to use."""
        self._cores = int(dim)
        return _DONE if dim > 0 else _FAILED

    def set_single_shape(
        self, single_m_in: int = -1, single_n_in: int = -1, single_k_in: int = -1
    ) -> int:
        """Fixes sizes of one core's share. k is never cut."""
        return self._wish("single", single_m_in, single_n_in, single_k_in)

    def set_single_range(
        self,
        max_m: int = -1,
        max_n: int = -1,
        max_k: int = -1,
        min_m: int = -1,
        min_n: int = -1,
        min_k: int = -1,
    ) -> int:
        """Bounds one core's share."""
        upper = self._wish("most_single", max_m, max_n, max_k)
        lower = self._wish("least_single", min_m, min_n, min_k)
        return _FAILED if _FAILED in (upper, lower) else _DONE

    def set_align_split(self, align_m: int, align_n: int, align_k: int) -> int:
        """Makes the sizes of a share multiples of these."""
        return self._wish("single_multiple", align_m, align_n, align_k)

    def enable_multi_core_split_k(self, flag: bool) -> int:
        """Allows a cut along k, which this search never makes."""
        return _DONE

    def get_single_shape(self) -> tuple[int, int, int] | None:
        """One core's m, n and k in the last get_tiling."""
        sizes = self._sizes()
        if self._choice is None or sizes is None:
            return None
        return self._choice.rows.single, self._choice.columns.single, sizes[-1]

    def get_core_num(self) -> tuple[int, int, int] | None:
        """The cores of the last get_tiling: in all, along m, and along n."""
        if self._choice is None:
            return None
        rows, columns, _ = self._choice
        return rows.cores * columns.cores, rows.cores, columns.cores
