"""The memory system that all cores share: a few queues, each served in the order of arrival.

Every byte that a core reads or writes passes through L2. What misses, and what is written back,
also passes through HBM. Loads come back in order, so a hit waits for the misses before it, but not
for write-backs. Stores are taken in order, so one that waits for room in L2 holds up those behind
it. A copy is served when each of its queues has served it.

A load may pass the stores that wait for L2, as in most memory controllers. It gains at most its own
latency by that, so no data arrives before L2 has had the time to send it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ascendsim.device import Device
from ascendsim.timing.l2 import CLEAN, DIRTY, L2, Held
from ascendsim_isa.instructions import GmSide

_LEAST_HIT_BYTES = 32
_MOST_ARRIVALS_REMEMBERED = 1 << 16
_RECENT_LOADS = 256


@dataclass
class Traffic:
    """Bytes asked for by the cores, and the bytes that L2 and HBM moved to serve them."""

    read_bytes: int = 0
    written_bytes: int = 0
    l2_hit_bytes: int = 0
    hbm_read_bytes: int = 0
    hbm_written_bytes: int = 0
    busy_cycles: float = 0.0  # Of the busiest queue.


class MemorySystem:
    """L2 is not flushed at the end of a launch.

    Every copy of a launch comes through here, so the busy paths compare in place of calling `max`.
    """

    def __init__(self, device: Device, gm_bytes: int, held: Sequence[Held] | None = None) -> None:
        self.l2 = L2(device, gm_bytes, held)
        self._device = device
        self._sector_bytes = device.sector_bytes
        self._hbm_rate = device.bytes_per_cycle(device.hbm_tb_s)
        self._l2_rate = device.bytes_per_cycle(device.l2_tb_s)
        self._hbm_latency = device.hbm_latency_cycles
        self._l2_latency = device.l2_latency_cycles
        self._store_latency = device.store_latency_cycles
        self._page_overhead_bytes = device.burst_overhead_bytes
        self._blocking_share = device.miss_blocking_share
        self.restart()

    def restart(self) -> None:
        """Starts the clock again, with L2 as it is."""
        self._traffic = Traffic()
        # When each queue will have served all that it has been given.
        self._l2_free = 0.0
        self._hbm_free = 0.0
        self._loads_free = 0.0
        self._stores_free = 0.0
        self._storing_cycles = 0.0  # In L2.
        self._missing_cycles = 0.0  # In HBM, as is the next.
        self._writing_cycles = 0.0
        self._atomic_bytes = 0  # They are fetched, but go to no core.
        # When the data of each load that missed arrives, by the address at which it starts.
        self._arrivals: dict[int, float] = {}
        self._lost_share = 0.0  # Of recent loads, those that fetched again what had been evicted.

    def traffic(self) -> Traffic:
        traffic = self._traffic
        hit_cycles = traffic.l2_hit_bytes / self._l2_rate
        fetched_bytes = traffic.hbm_read_bytes - self._atomic_bytes
        traffic.busy_cycles = max(
            hit_cycles + fetched_bytes / self._l2_rate + self._storing_cycles,
            self._missing_cycles + self._writing_cycles,
            hit_cycles + self._blocking_share * self._missing_cycles,
        )
        return traffic

    def load(self, side: GmSide, offset: int, now: float) -> tuple[float, float]:
        """When the whole request has been served, and the latency that follows."""
        address = side.array.address + offset
        touched, absent = self.l2.use(side, address, CLEAN)
        traffic = self._traffic
        traffic.read_bytes += side.size_bytes
        sent = now if now > self._l2_free else self._l2_free
        served = now if now > self._loads_free else self._loads_free
        if absent < touched:
            hit_bytes_each = self._sector_bytes
            if side.reshapes and side.length < hit_bytes_each:  # L2 sends only what is asked for.
                hit_bytes_each = max(side.length, _LEAST_HIT_BYTES)
            hit_bytes = (touched - absent) * hit_bytes_each
            traffic.l2_hit_bytes += hit_bytes
            sent += hit_bytes / self._l2_rate
            served += hit_bytes / self._l2_rate
        if not absent:
            self._l2_free = sent
            self._loads_free = served
            latency = self._latency_amid_losses(touched) if self._lost_share else self._l2_latency
            if sent - latency > served:
                served = sent - latency
            # What another core has just missed is still on its way.
            return served, max(latency, self._arrivals.get(address, 0.0) - served)

        missed_bytes = absent * self._sector_bytes
        traffic.hbm_read_bytes += missed_bytes
        pages = 1 if side.is_one_run else self._pages(side)
        overhead_bytes = pages * self._page_overhead_bytes * absent / touched
        cycles = (missed_bytes + overhead_bytes) / self._hbm_rate
        self._missing_cycles += cycles
        self._l2_free = sent + missed_bytes / self._l2_rate
        self._loads_free = served + self._blocking_share * cycles
        if self.l2.room < 0:
            cycles += self._make_room()
        hbm_start = now if now > self._hbm_free else self._hbm_free
        self._hbm_free = hbm_start + cycles
        served = max(self._l2_free - self._hbm_latency, self._hbm_free, self._loads_free)
        if not side.bypass_l2:
            arrivals = self._arrivals
            if address in arrivals and absent == touched:
                self._lost_share += (1 - self._lost_share) / _RECENT_LOADS
            elif len(arrivals) == _MOST_ARRIVALS_REMEMBERED:
                arrivals.clear()
            arrivals[address] = served + self._hbm_latency
        return served, self._hbm_latency

    def _latency_amid_losses(self, sectors: int) -> float:
        """Our L2 evicts whole fills, but a real one loses a sector here and a sector there.

        The bytes fetched again are the same, but far more loads have to wait for some of them.
        """
        self._lost_share -= self._lost_share / _RECENT_LOADS
        chance_of_a_miss = 1 - (1 - self._lost_share) ** sectors
        return self._l2_latency + chance_of_a_miss * (self._hbm_latency - self._l2_latency)

    def store(self, side: GmSide, offset: int, now: float) -> tuple[float, float]:
        """As `load`. A store is done once it is in L2, for which there must be room."""
        address = side.array.address + offset
        touched, absent = self.l2.use(side, address, DIRTY)
        self._traffic.written_bytes += side.size_bytes
        moved_bytes = touched * self._sector_bytes
        cycles = moved_bytes / self._l2_rate
        self._storing_cycles += cycles
        start = now if now > self._l2_free else self._l2_free
        served = start + cycles
        self._l2_free = served
        hbm_cycles = 0.0
        latency = self._store_latency
        if side.bypass_l2:
            self._arrivals.pop(address, None)  # A later miss is then no sign of an eviction.
            hbm_cycles = self._write_to_hbm(moved_bytes)
            latency = self._hbm_latency
        elif self.l2.room < 0:
            hbm_cycles = self._make_room()
        if side.atomic and absent:  # What it adds to must be fetched.
            fetched_bytes = absent * self._sector_bytes
            self._traffic.hbm_read_bytes += fetched_bytes
            self._atomic_bytes += fetched_bytes
            fetching_cycles = fetched_bytes / self._hbm_rate
            self._writing_cycles += fetching_cycles
            hbm_cycles += fetching_cycles
            latency = self._hbm_latency
        if hbm_cycles:
            self._hbm_free = max(now, self._hbm_free) + hbm_cycles
            served = max(served, self._hbm_free)
        if served > self._stores_free:
            self._stores_free = served
        return self._stores_free, latency

    def _pages(self, side: GmSide) -> int:
        """How many pages of HBM a copy opens."""
        is_scattered = side.pitch > side.length and side.pitch > self._device.hbm_page_bytes
        return len(side.planes) * (side.number if is_scattered else 1)

    def _make_room(self) -> float:
        """Returns the cycles that HBM spends on what is written back."""
        return sum(map(self._write_to_hbm, self.l2.evict()))

    def _write_to_hbm(self, size_bytes: int) -> float:
        """HBM turns round for each write. Short ones are gathered, and share a turnaround."""
        device = self._device
        self._traffic.hbm_written_bytes += size_bytes
        turnarounds = min(1.0, size_bytes / device.hbm_write_batch_bytes)
        writing_cycles = size_bytes / self._hbm_rate * (1 + device.hbm_write_overhead_share)
        writing_cycles += turnarounds * device.hbm_turnaround_cycles
        self._writing_cycles += writing_cycles
        return writing_cycles
