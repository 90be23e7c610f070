"""The workloads that the vendor has timed on the 950, rewritten in the DSL under their ids.

docs/accuracy.md names the sample behind each family.
"""

from workloads import add, bank_conflict, division, gelu, memory, relu, rms_norm, softmax
from workloads.skeleton import Workload

WORKLOADS: dict[str, Workload] = {
    **rms_norm.WORKLOADS,
    **add.WORKLOADS,
    **gelu.WORKLOADS,
    **memory.WORKLOADS,
    **softmax.WORKLOADS,
    **bank_conflict.WORKLOADS,
    **division.WORKLOADS,
    **relu.WORKLOADS,
}
