"""The description of one part. data/constants.toml gives the source of each value."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from ascendsim.device.tables import fields_of_part, part_names
from ascendsim_isa.machine import AIV, OPERAND_BYTES_PER_SCALE_BYTE

Count = Annotated[int, Field(ge=1, le=4096)]
WholeCycles = Annotated[int, Field(ge=0, le=4096)]
Cost = Annotated[float, Field(ge=0, le=1e9)]
Fractals = Annotated[int, Field(ge=1024, le=1 << 26, multiple_of=1024)]  # In bytes.
Rate = Annotated[float, Field(ge=1e-3, le=1e9)]


class Device(BaseModel):
    """A part. Make one with `ascendsim.device`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: Annotated[str, Field(min_length=1)]
    vector_cores: Count
    clock_mhz: Rate
    hbm_gib: Rate
    hbm_tb_s: Rate
    l2_mib: Rate
    ub_bytes: Annotated[int, Field(ge=1024, le=1 << 26, multiple_of=32)]
    launch_cycles: Cost
    launch_cycles_per_core: Cost
    cold_code_cycles: Cost
    cold_translation_cycles: Cost
    scalar_flag_cycles: Cost
    scalar_queue_cycles: Cost
    scalar_copy_cycles: Cost
    scalar_vector_cycles: Cost
    scalar_access_cycles: Cost
    pipe_queue_depth: Annotated[int, Field(ge=1, le=1 << 30)]
    flag_latency_cycles: Cost
    sync_all_cycles: Cost
    cross_core_flag_cycles: Cost
    dma_issue_cycles: Cost
    dma_bytes_per_cycle: Rate
    hbm_latency_cycles: Cost
    l2_latency_cycles: Cost
    store_latency_cycles: Cost
    l2_tb_s: Rate
    sector_bytes: Annotated[int, Field(ge=32, le=4096)]
    l2_ways: Annotated[int, Field(ge=1, le=256)]
    miss_blocking_share: Cost
    hbm_page_bytes: Cost
    burst_overhead_bytes: Cost
    hbm_turnaround_cycles: Cost
    hbm_write_batch_bytes: Rate
    hbm_write_overhead_share: Cost
    l1_bytes: Fractals
    l0a_bytes: Fractals
    l0b_bytes: Fractals
    l0c_bytes: Fractals
    bias_table_bytes: Fractals
    fixpipe_buffer_bytes: Fractals
    scalar_cube_cycles: Cost
    cube_macs_per_cycle: Rate
    cube_issue_cycles: Cost
    cube_latency_cycles: Cost
    cube_dma_bytes_per_cycle: Rate
    cube_dma_row_cycles: Cost
    l0_load_bytes_per_cycle: Rate
    l0_load_latency_cycles: Cost
    l1_table_bytes_per_cycle: Rate
    l1_conflict_share: Cost
    ub_l1_bytes_per_cycle: Rate
    ub_l1_latency_cycles: Cost
    fixpipe_bytes_per_cycle: Rate
    fixpipe_latency_cycles: Cost
    fixpipe_store_latency_cycles: Cost
    vf_start_cycles: WholeCycles
    vf_drain_cycles: WholeCycles
    vf_hidden_cycles: WholeCycles
    vf_loop_entry_cycles: WholeCycles
    vf_loop_restart_cycles: WholeCycles
    vf_loop_gap_cycles: WholeCycles
    vf_counter_cycles: WholeCycles
    vf_dispatch_width: Count
    vf_load_delay_cycles: WholeCycles
    vf_compute_delay_cycles: WholeCycles
    vf_window: Count
    vf_load_window: Count
    vf_store_window: Count
    vf_write_delay_cycles: WholeCycles
    vf_in_flight: Count
    vf_physical_registers: Annotated[int, Field(ge=34, le=4096)]
    vf_physical_masks: Annotated[int, Field(ge=10, le=4096)]
    vf_release_lead_cycles: WholeCycles
    vf_stream_restart_cycles: WholeCycles
    vf_store_barrier_cycles: WholeCycles
    vf_load_barrier_cycles: WholeCycles

    @property
    def cube_cores(self) -> int:
        """One for every two vector cores."""
        return self.vector_cores // AIV.per_ai_core

    @property
    def l0a_mx_bytes(self) -> int:
        return self.l0a_bytes // OPERAND_BYTES_PER_SCALE_BYTE

    @property
    def l0b_mx_bytes(self) -> int:
        return self.l0b_bytes // OPERAND_BYTES_PER_SCALE_BYTE

    @property
    def label(self) -> str:
        """Its name, and where it differs from the part of that name."""
        if self.name not in part_names():
            return self.name
        stock = fields_of_part(self.name)
        changes = ", ".join(f"{key}={value:g}" for key, value in self if value != stock[key])
        return f"{self.name} ({changes})" if changes else self.name

    def bytes_per_cycle(self, tb_s: float) -> float:
        return tb_s * 1e6 / self.clock_mhz
