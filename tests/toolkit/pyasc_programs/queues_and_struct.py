import sys

import asc
import numpy as np
from asc.runtime import config


class Tiling(asc.Struct):
    share = asc.Field(dtype=asc.int32, default=0)
    floor = asc.Field(dtype=asc.float32, default=0.5)


@asc.jit
def compute(
    source: asc.TQue,
    result: asc.TQue,
    dtype: asc.ConstExpr,
    tiling: Tiling,
    tile: asc.ConstExpr[int],
):
    x, y = source.deque(dtype), result.alloc_tensor(dtype)
    asc.maxs(dst=y, src=x, scalar=tiling.floor, count=tile)
    result.enque(y)
    source.free_tensor(x)


@asc.jit
def clamp(x: asc.GlobalAddress, y: asc.GlobalAddress, tiling: Tiling, tile: asc.ConstExpr[int]):
    x_gm, y_gm, pipe = asc.GlobalTensor(), asc.GlobalTensor(), asc.TPipe()
    x_gm.set_global_buffer(x + asc.get_block_idx() * tiling.share)
    y_gm.set_global_buffer(y + asc.get_block_idx() * tiling.share)
    source, result = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(pos=asc.TPosition.VECOUT, depth=1)
    pipe.init_buffer(que=source, num=2, len=tile * x.dtype.sizeof())
    pipe.init_buffer(que=result, num=2, len=tile * x.dtype.sizeof())
    for i in asc.static_range(tiling.share // tile):
        local = source.alloc_tensor(x_gm.dtype)
        asc.data_copy(local, x_gm[i * tile :], tile)
        source.enque(local)
        compute(source, result, x.dtype, tiling, tile)
        local = result.deque(x.dtype)
        asc.data_copy(y_gm[i * tile :], local, tile)
        result.free_tensor(local)


if "--torch" in sys.argv:
    import torch

    config.set_platform("NPU")
    x = torch.rand(2048, dtype=torch.bfloat16, device="npu")
    y = torch.zeros_like(x)
else:
    x, y = np.linspace(0, 1, 2048, dtype=np.float32), np.zeros(2048, np.float32)
clamp[4](x, y, Tiling(share=512), asc.ConstExpr(128))
print("equal:", bool((y == x.clip(0.5)).all()))
