"""The bits of the control register that change arithmetic and masks."""

FLOAT_KEEPS_INF = 1 << 48
FP8_KEEPS_NAN = 1 << 50
INTEGER_SATURATES = 1 << 53
MASK_COUNTS = 1 << 56  # The mask of a mask/repeat call is a count of elements.
INTEGER_CAST_WRAPS = 1 << 59
GLOBAL_SATURATION = 1 << 60

_ARITHMETIC = (
    FLOAT_KEEPS_INF | FP8_KEEPS_NAN | INTEGER_SATURATES | INTEGER_CAST_WRAPS | GLOBAL_SATURATION
)
MODELLED = _ARITHMETIC | MASK_COUNTS

# Bit 48 is assumed to start at 1. The vendor's pages disagree, but were it 0, the vendor's own
# kernels would have no need to clear bit 60 before they saturate to fp8.
AT_LAUNCH = GLOBAL_SATURATION | FLOAT_KEEPS_INF

# What the hidden mask, a register of its own, holds at launch.
FULL_VECTOR_MASK = (1 << 128) - 1
