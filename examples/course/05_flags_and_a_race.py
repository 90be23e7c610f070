# %% [markdown]
# # 5. Flags, and a real race
#
# Queues are built from a simpler thing, which you can also use yourself. A *flag* is a signal from
# one pipe to another. `set_flag(MTE2_V)` raises it when MTE2 has finished its earlier work, and
# `wait_flag(MTE2_V)` holds V until then.
#
# A buffer needs two flags. The forward one says "I have filled it", and is easy to remember. The
# backward one says "I am done with it, so you may fill it again", and is often forgotten. The
# result is a *race*: two pipes use the same bytes, and luck decides which comes first.
#
# The kernel below has no backward flags. With the simulator's checks turned off it gives the right
# values, as it would on a quiet device. On a busy one it would not.

# %%
import numpy as np

import ascendsim
from ascendsim import asc

SIZE = 262144
TILE = 16384


def sync(event: asc.HardEvent) -> None:
    """From here on, the event's second pipe waits for all that its first has been given so far."""
    asc.set_flag(event)
    asc.wait_flag(event)


@asc.jit
def answer(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    source = asc.LocalTensor(asc.float32, addr=0, tile_size=TILE)
    result = asc.LocalTensor(asc.float32, addr=4 * TILE, tile_size=TILE)

    for start in range(0, SIZE, TILE):
        asc.data_copy(source, x_gm[start:], TILE)
        sync(asc.HardEvent.MTE2_V)  # relu waits until source has arrived.
        asc.relu(result, source, TILE)
        sync(asc.HardEvent.V_MTE3)  # The store waits until result has been computed.
        asc.data_copy(y_gm[start:], result, TILE)


x = ascendsim.sample(SIZE, np.float32)
y = ascendsim.empty(SIZE, np.float32)
with ascendsim.Simulator(checks=False):
    profile = answer[1](y, x)
print(ascendsim.compare(y, np.maximum(x, 0)))
picture = ascendsim.Picture({"the loads do not wait for V": profile})
picture.show()


# %% [markdown]
# The picture gives it away: the loads into `source` run back to back, while V is still reading it.
#
# ## Exercise
#
# Mend `answer` above. It needs two more flags. A barrier would be safe, but too slow.

# %%
exercise = ascendsim.Exercise(
    "Mend the race", [x], lambda x: np.maximum(x, 0), budget_cycles=31000, most_cores=1
)
print(exercise.check(answer[1]))
