import sys

import asc
import asc.lib.runtime as rt
import asc.runtime.config as config
import numpy as np


@asc.jit(kernel_type=config.KernelType.AIV_ONLY, always_compile=True)
def scaled_sum(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, share: int):
    tensors = [asc.GlobalTensor() for _ in range(3)]
    for tensor, address in zip(tensors, (x, y, z), strict=True):
        tensor.set_global_buffer(buffer=address + asc.get_block_idx() * share, buffer_size=share)
    a, b = (
        asc.LocalTensor(x.dtype, asc.TPosition.VECIN, k * 512 * x.dtype.sizeof(), 512)
        for k in range(2)
    )
    for i in asc.range(share // 256):
        slot = i % 2
        asc.data_copy(a[slot * 256 :], tensors[0][i * 256 :], count=256)
        asc.data_copy(
            b[slot * 256 :], tensors[1][i * 256 :], repeat_params=asc.DataCopyParams(1, 16, 0, 0)
        )
        asc.set_flag(event=asc.HardEvent.MTE2_V, event_id=slot)
        asc.wait_flag(event=asc.HardEvent.MTE2_V, event_id=slot)
        asc.axpy(
            b[slot * 256],
            a[slot * 256],
            2.0,
            mask=128,
            repeat_times=2,
            repeat_params=asc.UnaryRepeatParams(),
        )
        asc.set_flag(asc.HardEvent.V_MTE3, slot)
        asc.wait_flag(asc.HardEvent.V_MTE3, slot)
        asc.data_copy(tensors[2][i * 256 :], b[slot * 256 :], 256)
        if "--racy" not in sys.argv:
            asc.set_flag(asc.HardEvent.MTE3_MTE2, slot)
            asc.wait_flag(asc.HardEvent.MTE3_MTE2, slot)


if __name__ == "__main__":
    config.set_platform(config.Backend.Model, config.Platform(sys.argv[1]))
    x, y = np.random.default_rng(0).integers(-99, 99, (2, 8192)).astype(np.float16)
    z = np.zeros_like(x)
    scaled_sum[8, rt.current_stream()](x, y, z, 1024)
    rt.synchronize()
    print("equal:", np.array_equal(z, 2 * x + y))
