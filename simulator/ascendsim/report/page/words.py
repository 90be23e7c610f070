"""What the terms on a page mean, for a reader who has never seen an NPU."""

from ascendsim.profile.cores import Role
from ascendsim.profile.limits import LAUNCH_BOUND, MEMORY_BOUND, OVERLAP_BOUND

PIPES = {
    Role.SCALAR: "scalar unit: runs the program, issues all work",
    Role.LOAD: "copies in from global memory",
    Role.VECTOR: "vector unit: computes on rows of elements",
    Role.STORE: "copies results out",
    Role.FEED: "copies operands to the cube unit",
    Role.CUBE: "cube unit: multiplies matrices",
    Role.DRAIN: "takes the cube unit's results away",
}

# By `Result.bottleneck`: a heading, and what it means. {pipe} is the pipe at its limit.
BOTTLENECKS = {
    LAUNCH_BOUND: (
        "The launch",
        "Starting the kernel takes over half of the time, if you count what a first launch adds "
        "to each core's first copy.",
    ),
    MEMORY_BOUND: ("Memory bandwidth", "Together the cores ask for bytes as fast as they come."),
    OVERLAP_BOUND: (
        "Too little overlap",
        "The units of a core take turns. A pipe that copies may look busy all the same, since it "
        "is busy while it waits for its data.",
    ),
    Role.SCALAR: ("The scalar unit", "{pipe}, which runs the program, holds the other units up."),
    Role.VECTOR: ("The vector unit", "{pipe} computes for most of the time."),
    Role.CUBE: ("The cube unit", "{pipe}, which multiplies matrices, sets the pace."),
    Role.LOAD: ("Loads", "Each core's copies in, on {pipe}, set the pace by latency and rate."),
    Role.STORE: ("Stores", "Each core's copies out, on {pipe}, set the pace by latency and rate."),
    Role.FEED: ("Feeding the cube", "The multiplier waits for {pipe} to bring its operands."),
    Role.DRAIN: ("Draining the cube", "The multiplier waits for {pipe} to take its results."),
}
WITHIN_A_BLOCK = (
    "That holds within a block. The waves run one after another, so their number counts too."
)

MEMORIES = {
    "UB": "the unified buffer, in which a vector core computes",
    "L1": "a cube core's store of tiles",
    "L0A": "the left operand of a multiplication",
    "L0B": "the right operand of a multiplication",
    "BT": "the bias table, from which the sums can start",
    "FB": "Fixpipe's table, with a scale for each column",
    "L0C": "the sums of a multiplication",
}

# By the name of a row of the summary.
FACTS = {
    "launch": (
        "The cost of starting a kernel. On a first launch, each core's first copy also waits while "
        "the chip looks up where in memory the arrays lie."
    ),
    "waves": "There are more blocks than places for them, so each waits until one is free.",
    "moved": "Between the cores and global memory.",
    "HBM": "The device's main memory.",
    "L2": "The cache in front of HBM, which all cores share.",
    "tiling": "How the work is divided among cores and into tiles, as --tiling takes it.",
    "operations": "Multiplications and additions.",
}
