"""A tensor call whose destination overlaps one of its sources."""

from ascendsim.execute.vector.binding import Layout
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import VectorCall


def require_legal_overlap(call: VectorCall, layout: Layout) -> None:
    """An element-wise call may work in place, but not on a shifted or widened copy of itself."""
    reaches = {reach.node: reach for reach in layout.analysis.reaches}
    for load, store in ((reaches[a], reaches[b]) for a, b in layout.collisions.pairs):
        if not call.program.fusable or load.writes or load.pointer == store.pointer:
            continue
        if layout.distances[load.pointer, store.pointer] or store.extent[1] > load.extent[1]:
            raise KernelError(
                "race",
                f"the destination of {call.name} overlaps a source in part, in "
                f"{call.buffers[store.pointer].name}",
                places=[("at", call.site)],
                rule="dst may be the same as a source, but may not overlap it in part.",
                fix="write to another buffer.",
            )
