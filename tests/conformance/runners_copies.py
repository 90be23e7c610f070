"""Runners for N-D copies, loop mode, tensor lists, scalar atomics and the allocators."""

import math
import warnings

import numpy as np

import ascendsim
from ascendsim import asc

ALL = asc.PipeID.PIPE_ALL
CALC = asc.TPosition.VECCALC
SPACING = 32  # A scalar cache writes whole lines back, so each core needs its own.


def given(args, *names):
    return {name: args[name] for name in names if name in args}


def into_ub(example, copy, source, checks=True):
    """Calls copy(tensor in UB, tensor in GM), and returns what the first then holds."""
    result = example.fresh()

    @asc.jit
    def kernel(dst, src):
        local = asc.LocalTensor(dst.dtype, tile_size=len(result))
        asc.data_copy(local, asc.GlobalTensor(dst), len(result))
        asc.pipe_barrier(ALL)
        copy(local, asc.GlobalTensor(src))
        asc.pipe_barrier(ALL)
        asc.data_copy(asc.GlobalTensor(dst), local, len(result))

    with ascendsim.Simulator(checks=checks):
        kernel[1](result, source)
    return result


def nd_copy(example):
    args = example.args
    names = ("loop_src_stride", "loop_dst_stride", "loop_size", "loop_lp_size", "loop_rp_size")
    constant = args.get("constant_value", 0)
    if isinstance(constant, str):
        constant = float(constant)
    params = asc.NdDmaParams(asc.NdDmaLoopInfo(**given(args, *names)), constant)
    config = asc.NdDmaConfig(
        args.get("is_nearest_value_mode", False),
        args.get("config_lp_size"),
        args.get("config_rp_size"),
    )
    steps = zip(args["loop_size"], args["loop_src_stride"], strict=True)
    reach = sum(size * stride for size, stride in steps)
    source = example.padded("src", elements=example.room + reach)
    return into_ub(example, lambda dst, src: asc.data_copy(dst, src, params, config), source)


def loop_mode_copy(example):
    args = example.args
    loads = args["dir"] == "GM->UB"
    direction = asc.DataCopyMVType.OUT_TO_UB if loads else asc.DataCopyMVType.UB_TO_OUT
    loops = asc.LoopModeParams(**{key: args[key] for key in args if key.startswith("loop")})
    fields = given(args, "block_count", "block_len", "src_stride", "dst_stride")
    padding = given(args, "is_pad", "left_padding", "right_padding", "padding_value")

    def copy(dst, src):
        pad_params = asc.DataCopyPadExtParams(example.dtype(), **padding) if loads else None
        mode = asc.PaddingMode[args.get("mode", "Normal")]
        asc.set_loop_mode_para(loops, direction)
        asc.data_copy_pad(dst, src, asc.DataCopyExtParams(**fields), pad_params, mode)
        asc.reset_loop_mode_para(direction)

    source = example.padded("src")
    if loads:
        # Without is_pad, an example shows padding that the kernel has not defined.
        return into_ub(example, copy, source, checks=args.get("is_pad", False))

    @asc.jit
    def kernel(dst, src):
        local = asc.LocalTensor(src.dtype, tile_size=len(source))
        asc.data_copy(local, asc.GlobalTensor(src), len(source))
        asc.pipe_barrier(ALL)
        copy(asc.GlobalTensor(dst), local)

    result = example.fresh()
    kernel[1](result, source)
    return result


def tensor_list(example):
    index = example.args["index"]
    arrays = []
    for number, shape in enumerate(example.args["shapes"]):
        flat = example.padded(f"src{number}", elements=math.prod(shape))
        arrays.append(flat.reshape(shape))
    found = {}

    @asc.jit
    def kernel(data):
        opened = asc.ListTensorDesc(data)
        desc = asc.TensorDesc(example.dtype())
        opened.get_desc(desc, index)
        found["size"] = opened.get_size()
        found["dim"] = desc.get_dim()
        found["index"] = desc.get_index()
        found["shape"] = [desc.get_shape(axis) for axis in range(desc.get_dim())]
        tensor = asc.GlobalTensor(opened.get_data_ptr(index, example.dtype()))
        found["data"] = [tensor.get_value(k) for k in range(math.prod(found["shape"]))]

    kernel[1](arrays)
    return found


def atomic(example):
    args = example.args
    update = getattr(asc, f"atomic_{args['op'].lower()}")
    number = float if example.dtype("gm").is_float() else int
    values = [number(value) for value in given(args, "value", "value2").values()]
    gm = example.array("gm")
    old = np.zeros((args["cores"], SPACING), gm.dtype)

    @asc.jit
    def kernel(gm, old):
        before = update(gm, *values)
        asc.GlobalTensor(old).set_value(asc.get_block_idx() * SPACING, before)

    kernel[args["cores"]](gm, old)
    return {"gm": gm, "old": np.sort(old[:, 0])}


def static_allocator(example):
    found = {"addresses": []}

    @asc.jit
    def kernel():
        allocator = asc.LocalMemAllocator()
        for dtype, elements in example.args["allocs"]:
            tensor = allocator.alloc(CALC, getattr(asc, dtype), elements)
            found["addresses"].append(tensor.address)
        found["cur_addr"] = allocator.get_cur_addr()

    with warnings.catch_warnings(action="ignore", category=ascendsim.KernelWarning):
        kernel[1]()  # An odd size misaligns the next tensor.
    return found


def pools(example):
    addresses = []

    @asc.jit
    def kernel():
        made = {"pipe": asc.TPipe()}
        for step, parent, *rest in example.args["steps"]:
            if step == "reset":
                made[parent].reset()
                continue
            name, size_bytes, *shared = rest
            if step == "pool":
                made[name] = asc.TBufPool(CALC)
                made[parent].init_buf_pool(made[name], size_bytes, *map(made.get, shared))
            else:
                made[name] = asc.TBuf(CALC)
                made[parent].init_buffer(made[name], size_bytes)
                addresses.append(made[name].buffer.address)

    kernel[1]()
    return {"addresses": addresses}


RUNNERS = {
    "DataCopyND": nd_copy,
    "LoopModeCopy": loop_mode_copy,
    "ListTensorDesc": tensor_list,
    "Atomic": atomic,
    "LocalMemAllocator": static_allocator,
    "TBufPool": pools,
}
