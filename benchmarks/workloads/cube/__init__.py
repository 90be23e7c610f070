"""The workloads for cube cores, alone or mixed with vector cores, under their published ids."""

from workloads.cube import attention, epilogues, gm_to_l1, group_matmul, matmuls
from workloads.cube.scaling import CubeWorkload

CUBE_WORKLOADS: dict[str, CubeWorkload] = {
    **gm_to_l1.WORKLOADS,
    **matmuls.WORKLOADS,
    **epilogues.WORKLOADS,
    **group_matmul.WORKLOADS,
    **attention.WORKLOADS,
}
