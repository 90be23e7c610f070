import pytest

from mistakes import MISTAKES, message

EXPECTED = [
    (
        "race on core 0",
        "read-after-write, MTE2 to V",
        "bytes [0, 256) of tile",
        "asc.data_copy",
        "asc.muls",
    ),
    ("race on core 0", "write-after-read, V to MTE2", "round 1", "V_MTE2"),
    ("race on core 0", "V to S", "a barrier on one pipe orders no other"),
    ("race on core 0", "store-to-load", "of scratch", "VEC_STORE, reg.MemType.VEC_LOAD"),
    (
        "deadlock on core 0",
        "MTE2 waits for flag V_MTE2 id 0: 1 sets, 1 waits",
        "V waits for flag MTE2_V",
    ),
    ("sync on core 0", "MTE3_V id 0 is still set", "asc.set_flag"),
    ("queue on core 0", "no buffer of x_queue can become free", "x_queue[1] allocated"),
    ("capacity on core 0", "262144", "253952", "8192 too many", "65536 B x 2"),
    ("bounds on core 0", "needs 2048 bytes", "has 1024", "counts in elements"),
    ("alignment on core 0", "byte offset 4 of tile is not a multiple of 32"),
    ("alignment on core 0", "40 bytes and moves 32", "data_copy_pad"),
    ("race on core 1", "cores 0 and 1 both write bytes [80, 96) of y"),
    ("undefined on core 0", "padding", "32 bytes apart", "bytes [18, 32) of tile"),
    ("bounds on core 0", "bytes [256, 512) of x in GM", "bytes [0, 384)"),
    ("argument on core 0", "src_stride is 70000", "65535"),
    ("race on core 1", "cores 0 and 1 write one cache line"),
    ("undefined on core 0", "reaches y in GM", "bytes [0, 256) of total", "asc.add"),
    ("undefined", "6 of the 70 elements of the output y", "[64]"),
    ("4 of 8 elements differ", "at most 1 step", "[0]: 1, expected 0"),
    ("x is float32, scales1 float16", "Allowed:"),
]


@pytest.mark.parametrize(
    ("run", "phrases"),
    list(zip(MISTAKES, EXPECTED, strict=True)),
    ids=[run.__name__ for run in MISTAKES],
)
def test_the_fault_is_named_and_its_twin_is_silent(run, phrases):
    text = message(run)
    assert text.startswith(phrases[0])
    assert all(phrase in text for phrase in phrases), text
    assert "mistakes.py:" in text or "core" not in phrases[0]
    assert message(run, fixed=True) is None
