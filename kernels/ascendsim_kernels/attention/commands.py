"""For `ascendsim run` and `explore`: inputs that go with each other, and the tilings to search."""

from ascendsim import Derived, Input, Request
from ascendsim_kernels.attention.tiling import QUERY_BLOCKS, FlashAttentionTiling
from ascendsim_kernels.common import core_choices

_DEFAULT_SHAPE = (8, 512, 128)


def derive(request: Request) -> Derived:
    """`--shape` is that of q. k and v are like each other, and like q unless one is given."""
    shapes = request.shapes
    key_shape = shapes.get("k", shapes.get("v"))
    query_shape = shapes.get("q", request.shape)
    if query_shape is None:
        query_shape = key_shape or _DEFAULT_SHAPE
    if key_shape is None:
        key_shape = query_shape
    dtype = next(iter(request.types.values()), "float16")
    inputs = {
        "q": Input(query_shape, dtype),
        "k": Input(key_shape, dtype),
        "v": Input(key_shape, dtype),
    }
    return Derived(inputs, title=f"{dtype} {list(query_shape)}")


def grid(default: FlashAttentionTiling) -> list[dict[str, list[int]]]:
    """All pairs of blocks; and on the default pair, the other fields."""
    assert default.cores is not None
    assert default.query_block is not None
    assert default.key_block is not None
    blocks = {"query_block": [default.query_block], "key_block": [default.key_block]}
    return [
        {"query_block": [*QUERY_BLOCKS, 256], "key_block": [64, 128, 256]},
        blocks | {"buffers": [1, 2, 3], "lookahead": [0, 1, 2, 3]},
        blocks | {"cores": core_choices(default.cores)},
    ]


def blocks_of(tiling: FlashAttentionTiling) -> tuple[int | None, int | None]:
    """The only fields that can change the bits."""
    return tiling.query_block, tiling.key_block
