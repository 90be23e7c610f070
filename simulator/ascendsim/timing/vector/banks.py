"""UB bank conflicts. UB has 8 groups of 2 banks, interleaved in blocks of 32 bytes."""

import math
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from ascendsim_isa.formats.dtypes import BLOCK_BYTES

GROUPS = 8
BANKS = 16
EVERY_BANK = (1 << BANKS) - 1
PERIOD_BYTES = BANKS * BLOCK_BYTES
FAR_APART_BYTES = 1 << 24  # Buffers this far apart start in one bank, and never overlap.

# The banks that an access needs, as bits, in each of the cycles that it takes by itself.
Rounds = tuple[int, ...]


class BankUse(NamedTuple):
    rounds: tuple[Rounds, ...]  # For each bank that the access may start in.

    @property
    def cycles(self) -> int:
        return len(self.rounds[0])


@lru_cache(maxsize=1024)
def banks_used(span_bytes: int, block_stride: int, store: bool) -> BankUse:
    """A group serves one block a cycle to each port. Only a load of 512 bytes uses both ports."""
    count = GROUPS
    servers = GROUPS
    if block_stride == 1:
        count = min(BANKS, math.ceil(span_bytes / BLOCK_BYTES))
        if not store:
            servers = BANKS
    blocks = sorted({k * block_stride for k in range(count)})
    rounds = [_rounds([first + block for block in blocks], servers) for first in range(BANKS)]
    return BankUse(tuple(rounds))


def _rounds(blocks: list[int], servers: int) -> Rounds:
    """Each server, a bank or a group, serves the blocks that fall to it one in each round."""
    served: Counter[int] = Counter()
    banks_by_round: Counter[int] = Counter()
    for block in blocks:
        server = block % servers
        banks_by_round[served[server]] |= 1 << block % BANKS
        served[server] += 1
    return tuple(banks_by_round.values())
