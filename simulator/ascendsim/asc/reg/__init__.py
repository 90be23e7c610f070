"""The register level of the DSL, for use inside an `@asc.vf` function."""

from typing import TYPE_CHECKING

from ascendsim.asc.enums import MaskMergeMode
from ascendsim.asc.missing import lacking
from ascendsim.asc.reg.compute import (
    HighLowPart,
    RegLayout,
    SatMode,
    arange,
    cast,
    compare,
    compares,
    de_interleave,
    duplicate,
    exp_sub,
    interleave,
    move,
    mull,
    muls_cast,
    pack,
    pair_reduce_elem,
    reduce_data_block,
    reduce_max,
    reduce_min,
    reduce_sum,
    select,
    squeeze,
    truncate,
    unpack,
)
from ascendsim.asc.reg.counting import HistogramsBinType, HistogramsType, add_c, histograms, sub_c
from ascendsim.asc.reg.elementwise import *
from ascendsim.asc.reg.memory import (
    MemType,
    clear_spr,
    gather,
    load,
    load_align,
    load_unalign,
    load_unalign_pre,
    local_mem_bar,
    scatter,
    store,
    store_align,
    store_squeezed,
    store_unalign,
    store_unalign_post,
    use_as_scratch,
)
from ascendsim.asc.reg.moved_mask import move_mask
from ascendsim.asc.reg.pairs import also_on_pairs as _also_on_pairs
from ascendsim.asc.reg.registers import (
    MaskReg,
    RegTensor,
    RegTraitNumOne,
    RegTraitNumTwo,
    UnalignReg,
    counter,
    create_addr_reg,
    create_mask,
    print_register,
    update_mask,
)
from ascendsim_isa.vector.elementwise import Precision
from ascendsim_isa.vector.patterns import LoadDist, MaskDist, MaskPattern, StoreDist

globals().update(_also_on_pairs(globals()))

if not TYPE_CHECKING:

    def __getattr__(name):
        raise lacking("reg", name)
