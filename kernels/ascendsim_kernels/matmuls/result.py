"""What a matrix operator returns."""

from dataclasses import dataclass

import ascendsim
from ascendsim_kernels.common import HostArray
from ascendsim_kernels.matmuls.plan import Plan
from ascendsim_kernels.matmuls.tiling import MatmulTiling, tiling_of


@dataclass(frozen=True)
class MatmulResult:
    y: HostArray
    tiling: MatmulTiling
    profile: ascendsim.Profile


def result_of(y: HostArray, plan: Plan, profile: ascendsim.Profile, types: str) -> MatmulResult:
    """Also says in the profile what was run."""
    tiling = tiling_of(plan)
    profile.notes["call"] = f"{plan.problem}, {types}"
    profile.notes["tiling"] = str(tiling)
    return MatmulResult(y, tiling, profile)
