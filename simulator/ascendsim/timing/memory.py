"""L2 and HBM, shared by all cores: one queue of requests, served in the order they arrive."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ascendsim.device import Device
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import GmSide

# Each part is an array of sectors, and an index into it.
Sectors = Sequence[tuple[Array, slice | Array]]
_ALL = slice(None)
_LEAST_HIT_BYTES = 32
_FEW_BURSTS = 16  # Up to this many, a loop beats NumPy.


@dataclass
class Traffic:
    """Bytes asked for by the cores, and the bytes that L2 and HBM moved to serve them."""

    read_bytes: int = 0
    written_bytes: int = 0
    l2_hit_bytes: int = 0
    hbm_read_bytes: int = 0
    hbm_written_bytes: int = 0
    busy_cycles: float = 0.0


class MemorySystem:
    """L2 is a set of sectors that evicts the oldest fill first. It is not flushed at the end."""

    def __init__(self, device: Device, gm_bytes: int) -> None:
        self._device, self._sector = device, device.sector_bytes
        self._hbm_rate = device.bytes_per_cycle(device.hbm_tb_s)
        self._l2_rate = device.bytes_per_cycle(device.l2_tb_s)
        self._hbm_latency = device.hbm_latency_cycles
        self._l2_latency = device.l2_latency_cycles
        self._page_overhead_bytes = device.burst_overhead_bytes
        self._resident = bytearray(gm_bytes // self._sector + 2)
        self._sectors = np.frombuffer(self._resident, np.uint8)
        self._room = int(device.l2_mib * 2**20) // self._sector
        # Each fill: where it lies, the sectors it took, and whether it must be written back.
        self._fills: deque[tuple[Sectors, int, bool]] = deque()
        self.restart()

    def restart(self) -> None:
        """Starts the clock again, with L2 as it is."""
        self.traffic = Traffic()
        self._server_free = self._fill_free = 0.0

    def _where(self, side: GmSide, offset: int) -> tuple[Sectors, int, int]:
        """The sectors of a copy, how many it touches, and how many distinct ones are absent."""
        sector = self._sector
        start = side.array.address + offset
        if side.is_one_run:
            first = start // sector
            last = (start + side.size_bytes - 1) // sector + 1
            # Most copies are of data that is wholly new, and a search is quicker than a count.
            absent = last - first
            if self._resident.find(1, first, last) >= 0:
                absent = self._resident.count(0, first, last)
            return ((self._sectors, slice(first, last)),), last - first, absent
        number, length, pitch = side.number, side.length, side.pitch
        if len(side.planes) > 1:
            starts = np.add.outer(side.planes, start + pitch * np.arange(number))
            return self._scattered(starts.reshape(-1), length, may_repeat=True)
        if pitch < length:  # Bursts that overlap read their sectors again.
            first = start // sector
            last = (start + side.reach_bytes - 1) // sector + 1
            touched = max(last - first, number * -(-length // sector))
            absent = self._resident.count(0, first, last)
            return ((self._sectors, slice(first, last)),), touched, absent
        first = start // sector
        width = (start + length - 1) // sector + 1 - first
        if pitch % sector == 0 and width * sector <= pitch:
            strides = (pitch // sector, 1)
            rows: Array = np.ndarray((number, width), np.uint8, self._resident, first, strides)
            return ((rows, _ALL),), rows.size, rows.size - int(np.count_nonzero(rows))
        if number <= _FEW_BURSTS and pitch - length >= sector:
            runs = [
                slice(at // sector, (at + length - 1) // sector + 1)
                for at in range(start, start + number * pitch, pitch)
            ]
            touched = sum([run.stop - run.start for run in runs])
            absent = sum([self._resident.count(0, run.start, run.stop) for run in runs])
            return [(self._sectors, run) for run in runs], touched, absent
        starts = start + pitch * np.arange(number)
        return self._scattered(starts, length, may_repeat=pitch - length < sector)

    def _scattered(self, starts: Array, length: int, may_repeat: bool) -> tuple[Sectors, int, int]:
        sector = self._sector
        ends = (starts + (length - 1))[:, None] // sector
        sectors = (starts // sector)[:, None] + np.arange((length + 2 * sector - 2) // sector)
        listed = sectors[sectors <= ends]
        distinct = np.unique(listed) if may_repeat else listed
        absent = len(distinct) - int(np.count_nonzero(self._sectors[distinct]))
        return ((self._sectors, distinct),), len(listed), absent

    def _fill(self, where: Sectors, absent: int, dirty: bool) -> float:
        """Takes sectors into L2. Returns the HBM cycles spent on writing back what it evicts."""
        for sectors, index in where:
            sectors[index] = 1
        self._fills.append((where, absent, dirty))
        self._room -= absent
        cycles = 0.0
        while self._room < 0:
            where, count, dirty = self._fills.popleft()
            for sectors, index in where:
                sectors[index] = 0
            self._room += count
            if dirty:
                cycles += self._write_to_hbm(count * self._sector)
        return cycles

    def _write_to_hbm(self, size_bytes: int) -> float:
        self.traffic.hbm_written_bytes += size_bytes
        return size_bytes / self._hbm_rate + self._device.hbm_turnaround_cycles

    def _serve(self, now: float, cycles: float) -> float:
        self.traffic.busy_cycles += cycles
        if now > self._server_free:
            self._server_free = now
        self._server_free += cycles
        return self._server_free

    def load(self, side: GmSide, offset: int, now: float) -> tuple[float, float]:
        """When the memory system has taken the whole request, and the latency that follows."""
        traffic = self.traffic
        where, touched, absent = self._where(side, offset)
        hit_bytes_each = self._sector
        if side.reshapes and side.length < hit_bytes_each:  # L2 sends only what is asked for.
            hit_bytes_each = max(side.length, _LEAST_HIT_BYTES)
        if side.bypass_l2:
            absent = touched
        hit_bytes = (touched - absent) * hit_bytes_each
        traffic.read_bytes += side.size_bytes
        traffic.l2_hit_bytes += hit_bytes
        if not absent:
            return self._serve(now, hit_bytes / self._l2_rate), self._l2_latency
        cycles = 0.0 if side.bypass_l2 else self._fill(where, absent, False)
        missed_bytes = absent * self._sector
        traffic.hbm_read_bytes += missed_bytes
        pages = 1 if side.is_one_run else self._pages(side)
        overhead_bytes = pages * self._page_overhead_bytes * absent / touched
        cycles += (missed_bytes + overhead_bytes) / self._hbm_rate + hit_bytes / self._l2_rate
        return self._serve(now, cycles), self._hbm_latency

    def _pages(self, side: GmSide) -> int:
        """How many pages of HBM a copy opens."""
        is_scattered = side.pitch > side.length and side.pitch > self._device.hbm_page_bytes
        return len(side.planes) * (side.number if is_scattered else 1)

    def store(self, side: GmSide, offset: int, now: float) -> tuple[float, float]:
        where, touched, absent = self._where(side, offset)
        self.traffic.written_bytes += side.size_bytes
        if side.bypass_l2:
            cycles = self._write_to_hbm(touched * self._sector)
            return self._serve(now, cycles), self._hbm_latency
        write_back_cycles = self._fill(where, absent, dirty=True) if absent else 0.0
        if now > self._fill_free:
            self._fill_free = now
        self._fill_free += touched * self._sector / self._l2_rate
        done = self._fill_free
        if write_back_cycles:
            done = max(done, self._serve(now, write_back_cycles))
        return done, self._l2_latency
