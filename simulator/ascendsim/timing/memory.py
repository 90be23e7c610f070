"""L2 and HBM, shared by all cores: one queue of requests, served in the order they arrive."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ascendsim.device import Device
from ascendsim_isa.dtypes import Array
from ascendsim_isa.instructions import Copy

Sectors = Sequence[slice | Array]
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

    def _where(self, copy: Copy) -> tuple[Sectors, int, int]:
        """The sectors of a copy, how many it touches, and how many distinct ones are absent."""
        number, length, pitch, _ = copy.bursts
        sector, start = self._sector, copy.array.address + copy.offset
        if number == 1 or pitch <= length:
            first, last = start // sector, (start + (number - 1) * pitch + length - 1) // sector + 1
            rereads = number * -(-length // sector) if pitch < length else 0
            return (
                [slice(first, last)],
                max(rereads, last - first),
                self._resident.count(0, first, last),
            )
        if number <= _FEW_BURSTS and pitch - length >= sector:
            runs = [
                slice(at // sector, (at + length - 1) // sector + 1)
                for at in range(start, start + number * pitch, pitch)
            ]
            touched = sum([run.stop - run.start for run in runs])
            return (
                runs,
                touched,
                sum([self._resident.count(0, run.start, run.stop) for run in runs]),
            )
        starts = start + pitch * np.arange(number)
        ends = (starts + (length - 1))[:, None] // sector
        sectors = (starts // sector)[:, None] + np.arange((length + 2 * sector - 2) // sector)
        listed = sectors[sectors <= ends]
        distinct = np.unique(listed) if pitch - length < sector else listed
        return (
            [distinct],
            len(listed),
            len(distinct) - int(np.count_nonzero(self._sectors[distinct])),
        )

    def _fill(self, where: Sectors, absent: int, dirty: bool) -> float:
        """Takes sectors into L2. Returns the HBM cycles spent on writing back what it evicts."""
        for part in where:
            self._sectors[part] = 1
        self._fills.append((where, absent, dirty))
        self._room -= absent
        cycles = 0.0
        while self._room < 0:
            where, count, dirty = self._fills.popleft()
            for part in where:
                self._sectors[part] = 0
            self._room += count
            if dirty:
                cycles += self._write_to_hbm(count * self._sector)
        return cycles

    def _write_to_hbm(self, size_bytes: int) -> float:
        self.traffic.hbm_written_bytes += size_bytes
        return size_bytes / self._hbm_rate + self._device.hbm_turnaround_cycles

    def _serve(self, now: float, cycles: float) -> float:
        self.traffic.busy_cycles += cycles
        self._server_free = (now if now > self._server_free else self._server_free) + cycles
        return self._server_free

    def load(self, copy: Copy, now: float) -> tuple[float, float]:
        """When the memory system has taken the whole request, and the latency that follows."""
        device, traffic, (number, length, pitch, _) = self._device, self.traffic, copy.bursts
        where, touched, absent = self._where(copy)
        cycles = 0.0
        if copy.bypass_l2:
            absent = touched
        elif absent:
            cycles = self._fill(where, absent, dirty=False)
        missed, hit = absent * self._sector, (touched - absent) * self._sector
        traffic.read_bytes += number * length
        traffic.l2_hit_bytes += hit
        traffic.hbm_read_bytes += missed
        scattered = length < pitch > device.hbm_page_bytes
        overhead = (number if scattered else 1) * device.burst_overhead_bytes * absent / touched
        cycles += (missed + overhead) / self._hbm_rate + hit / self._l2_rate
        return self._serve(
            now, cycles
        ), device.hbm_latency_cycles if absent else device.l2_latency_cycles

    def store(self, copy: Copy, now: float) -> tuple[float, float]:
        device = self._device
        where, touched, absent = self._where(copy)
        self.traffic.written_bytes += copy.bursts.number * copy.bursts.length
        if copy.bypass_l2:
            return self._serve(
                now, self._write_to_hbm(touched * self._sector)
            ), device.hbm_latency_cycles
        write_back = self._fill(where, absent, dirty=True) if absent else 0.0
        self._fill_free = max(self._fill_free, now) + touched * self._sector / self._l2_rate
        done = max(self._fill_free, self._serve(now, write_back)) if write_back else self._fill_free
        return done, device.l2_latency_cycles
