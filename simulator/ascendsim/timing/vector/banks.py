"""UB bank conflicts. UB has 8 groups of 2 banks, interleaved in blocks of 32 bytes."""

import math
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from ascendsim_isa.formats.dtypes import BLOCK_BYTES

GROUPS = 8
BANKS = 16
PERIOD_BYTES = BANKS * BLOCK_BYTES


class BankUse(NamedTuple):
    masks: tuple[int, ...]  # The banks of an access as bits, for each bank that it may start in.
    cycles: int


@lru_cache(maxsize=1024)
def banks_used(span_bytes: int, block_stride: int, store: bool) -> BankUse:
    """A bank serves one block a cycle. A group serves two reads, but only one write."""
    count = GROUPS
    if block_stride == 1:
        count = min(BANKS, math.ceil(span_bytes / BLOCK_BYTES))
    blocks = {k * block_stride for k in range(count)}
    masks = []
    for first in range(BANKS):
        banks = {(first + block) % BANKS for block in blocks}
        masks.append(sum(1 << bank for bank in banks))
    servers = GROUPS if store else BANKS
    blocks_by_server = Counter(block % servers for block in blocks)
    return BankUse(tuple(masks), max(blocks_by_server.values()))
