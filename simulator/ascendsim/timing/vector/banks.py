"""UB bank conflicts. UB has 8 groups of 2 banks, interleaved in blocks of 32 bytes."""

from collections import Counter
from functools import lru_cache

from ascendsim_isa.formats.dtypes import BLOCK_BYTES

GROUPS, BANKS = 8, 16
PERIOD_BYTES = BANKS * BLOCK_BYTES


@lru_cache(maxsize=1024)
def banks_used(span_bytes: int, block_stride: int, store: bool) -> tuple[tuple[int, ...], int]:
    """The banks of an access as bits, for each bank that it may start in, and the cycles it takes.

    A bank serves one block a cycle. A group serves two reads, but only one write.
    """
    count = GROUPS if block_stride != 1 else min(BANKS, -(-span_bytes // BLOCK_BYTES))
    blocks = {k * block_stride for k in range(count)}
    masks = tuple(sum({1 << (first + block) % BANKS for block in blocks}) for first in range(BANKS))
    load = Counter(block % (GROUPS if store else BANKS) for block in blocks)
    return masks, max(load.values())
