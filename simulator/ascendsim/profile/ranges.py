"""The ranges in which the numbers of a saved profile must lie.

They are far wider than any launch needs, and narrow enough that no view's arithmetic overflows.
"""

from typing import Annotated

from pydantic import Field

MOST_CYCLES = 1e30
MOST_BYTES = 1 << 62

Cycles = Annotated[float, Field(ge=0, le=MOST_CYCLES, allow_inf_nan=False)]
WholeCycles = Annotated[int, Field(ge=0, le=int(MOST_CYCLES))]
Amount = Annotated[float, Field(ge=0, le=MOST_CYCLES, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0, le=MOST_BYTES)]
