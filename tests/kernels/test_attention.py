"""flash_attention against float64, on any shape and tiling, and at the edges of its formats."""

import json
import random

import ml_dtypes
import numpy as np
import pytest

import ascendsim
from ascendsim_kernels import FlashAttentionTiling, Refusal, flash_attention
from attention_reference import attention
from command import ascendsim_command
from harness import assert_same

pytestmark = pytest.mark.filterwarnings("error")

TYPES = ("float16", "bfloat16")
SMALL_BLOCKS = {"cores": 1, "query_block": 32, "key_block": 16}


def operands(queries, keys, head_size=64, dtype="float16", batch=(), seed=0):
    q = ascendsim.sample((*batch, queries, head_size), dtype, seed=seed)
    k = ascendsim.sample((*batch, keys, head_size), dtype, seed=seed + 1)
    v = ascendsim.sample((*batch, keys, head_size), dtype, seed=seed + 2)
    return q, k, v


def share_of_bound(y, q, k, v, **options):
    """The worst error, where 1 is the most that the formats allow."""
    exact, bound = attention(q, k, v, **options)
    assert y.shape == exact.shape
    assert y.dtype == q.dtype
    return (np.abs(y.astype(np.float64) - exact) / bound).max()


def checked(q, k, v, tiling=None, **options):
    result = flash_attention(q, k, v, tiling=tiling, **options)
    assert share_of_bound(result.y, q, k, v, **options) <= 1
    return result


def random_length(r):
    if r.random() < 0.5:
        return r.choice([1, 16, 32, 64, 128]) + r.choice([0, 0, 1, 15])
    return r.randint(1, 150)


def random_case(seed):
    r = random.Random(seed)
    queries = random_length(r)
    keys = r.choice([queries, random_length(r)])
    batch = r.choice([(), (), (1,), (2, 1), (3,)])
    tensors = operands(queries, keys, r.choice([64, 128]), r.choice(TYPES), batch, seed)
    options = {"scale": r.choice([None, None, 0, -0.2, 0.01, 3]), "causal": r.random() < 0.5}
    tiling = {
        "cores": r.choice([None, 1, 2, 3]),
        "query_block": r.choice([None, 16, 48, 64, 128]),
        "key_block": r.choice([None, 32, 48, 80, 128]),
        "buffers": r.choice([1, 2, 2, 3, 4]),
        "lookahead": r.randint(0, 4),
    }
    if tiling["buffers"] > 2:  # So many of the largest blocks would not fit.
        tiling["query_block"] = r.choice([None, 16, 48])
    return tensors, options, tiling


@pytest.mark.parametrize("seed", range(16))
def test_random_shapes_and_tilings_lie_within_the_bound(seed):
    tensors, options, tiling = random_case(seed)
    checked(*tensors, tiling, **options)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 40), (40, 1), (33, 17)])
def test_single_rows_and_lengths_that_differ(queries, keys, causal):
    checked(*operands(queries, keys), SMALL_BLOCKS, causal=causal)


def test_a_block_of_keys_may_span_many_registers():
    checked(*operands(20, 470), {"query_block": 16, "key_block": 256}, scale=-0.1)


@pytest.mark.parametrize("dtype", TYPES)
def test_the_bound_is_tight(dtype):
    """The kernel comes near it, and one lost key or a scale that is 2% off lie far outside."""
    q, k, v = operands(32, 32, dtype=dtype)
    y = flash_attention(q, k, v, scale=0.5, tiling=SMALL_BLOCKS).y
    assert 0.3 < share_of_bound(y, q, k, v, scale=0.5) <= 1
    assert share_of_bound(y, q, k[:-1], v[:-1], scale=0.5) > 10
    assert share_of_bound(y, q, k, v, scale=0.51) > 2


def test_causal_counts_from_the_first_key():
    q, k, _ = operands(3, 5)
    v = np.repeat(np.float16([[2], [4], [12], [50], [50]]), 64, axis=1)
    y = flash_attention(q, k, v, scale=0, causal=True).y
    assert y[:, 0].tolist() == [2, 3, 6]


def test_leading_axes_broadcast_and_layouts_do_not_matter():
    q = ascendsim.sample((2, 16, 3, 64), "float16").swapaxes(1, 2)
    k = ascendsim.sample((2, 1, 16, 64), "float16", seed=1)
    v = ascendsim.sample((64, 16), "float16", seed=2).T
    assert checked(q, k, v).y.shape == (2, 3, 16, 64)


@pytest.mark.parametrize("scale", [1.0, -1.0, 3e38, -3e38, 1e-10, 1e-60, np.float32(-0.0)])
def test_large_logits_do_not_overflow(scale):
    q, k, v = operands(32, 32)
    y = flash_attention(q * 30000, k * 30000, v, scale, tiling=SMALL_BLOCKS).y
    exact, _ = attention(q * 30000, k * 30000, v, scale)
    np.testing.assert_allclose(y, exact, atol=2e-3)


def test_the_largest_float16_stays_finite():
    """All weights but the top one round up, by almost half a unit in their last place."""
    q = np.zeros((1, 64), np.float16)
    q[0, 0] = 1
    k = np.zeros((32, 64), np.float16)
    k[0, 0] = 1
    v = np.full((32, 64), 65504, np.float16)
    v[:, 1] = -65504
    v[5, 2] = np.inf
    y = flash_attention(q, k, v, scale=-np.log(0.5 + 1.1 * 2.0**-12)).y
    assert y[0, :3].tolist() == [65504, -65504, np.inf]


def test_a_whole_block_of_scores_may_be_minus_infinity():
    q, k, v = operands(32, 32)
    q = np.abs(q) + 1
    k[:16, 0] = -np.inf
    y = flash_attention(q, k, v, tiling=SMALL_BLOCKS).y
    assert share_of_bound(y, q, k[16:], v[16:]) <= 1


def test_nan_reaches_only_the_queries_that_use_it():
    q, k, v = operands(32, 32)
    q[3, 0] = np.nan
    k[20, 0] = np.nan
    y = flash_attention(q, k, v, causal=True, tiling=SMALL_BLOCKS).y
    assert np.flatnonzero(np.isnan(y).any(-1)).tolist() == [3, *range(20, 32)]


def test_only_the_blocks_change_the_bits_and_a_tiling_can_be_given_back():
    tensors = operands(64, 64)
    first = flash_attention(*tensors, tiling=SMALL_BLOCKS)
    assert first.tiling == FlashAttentionTiling(**SMALL_BLOCKS)
    other = first.tiling.model_copy(update={"cores": 2, "buffers": 1, "lookahead": 0})
    second = flash_attention(*tensors, tiling=other)
    assert second.tiling == other
    assert_same(second.y, first.y)


def zeros(*shape, dtype=np.float16):
    return np.zeros(shape, dtype)


REFUSED = [
    ("missing_input", {"k": None}),
    ("dtype", {"q": zeros(4, 64, dtype=np.float32)}),
    ("dtype", {"v": zeros(4, 64, dtype=ml_dtypes.bfloat16)}),
    ("rank", {"q": zeros(64)}),
    ("empty", {"q": zeros(0, 64)}),
    ("empty", {"k": zeros(0, 64), "v": zeros(0, 64)}),
    ("head_size", {"q": zeros(4, 80), "k": zeros(4, 80), "v": zeros(4, 80)}),
    ("head_size", {"k": zeros(4, 128)}),
    ("length_mismatch", {"v": zeros(5, 64)}),
    ("batch_mismatch", {"q": zeros(2, 4, 64), "k": zeros(3, 4, 64)}),
    ("attribute", {"scale": "1"}),
    ("attribute", {"scale": True}),
    ("attribute", {"scale": np.nan}),
    ("attribute", {"scale": 1e39}),
    ("attribute", {"scale": 10**400}),
    ("attribute", {"scale": np.ones(2)}),
    ("attribute", {"causal": "false"}),
    ("attribute", {"causal": np.ones((4, 4), bool)}),
    ("tiling", {"tiling": {"cores": 33}}),
    ("tiling", {"tiling": {"key_block": 24}}),
    ("tiling", {"tiling": {"rows_per_tile": 1}}),
]


@pytest.mark.parametrize(("reason", "changes"), REFUSED)
def test_bad_input_is_refused_with_its_reason(reason, changes):
    arguments = dict.fromkeys("qkv", zeros(4, 64)) | changes
    with pytest.raises(Refusal) as refusal:
        flash_attention(**arguments)
    assert refusal.value.reason == reason


def test_a_job_past_the_instruction_limit_is_refused_at_once():
    x = ascendsim.placeholder((1 << 20, 1 << 10, 64), "float16")
    with ascendsim.Simulator(values=False), pytest.raises(Refusal) as refusal:
        flash_attention(x, x, x)
    assert refusal.value.reason == "too_large"


NEEDS = [
    ("L0A", "l0a_bytes", 65536, "q_l0 1 x 32768 B, weights_l0 1 x 32768 B"),
    ("L0B", "l0b_bytes", 65536, "k_l0 1 x 32768 B, v_l0 1 x 32768 B"),
    ("L0C", "l0c_bytes", 262144, "scores_l0 2 x 65536 B, block_sums_l0 2 x 65536 B"),
    ("L1", "l1_bytes", 262144, "weights 3 x 32768 B, q 1 x 32768 B, k 2 x 32768 B, v 2 x 32768 B"),
    (
        "UB",
        "ub_bytes",
        215808,
        "scores 2 x 32768 B, block_sums 2 x 32768 B, weights_out 2 x 16640 B",
    ),
]


@pytest.mark.parametrize(("memory", "field", "needed_bytes", "buffers"), NEEDS)
def test_a_tiling_fits_exactly_or_its_memory_is_named(memory, field, needed_bytes, buffers):
    x = ascendsim.placeholder((128, 128), "float16")
    tiling = {"query_block": 128, "key_block": 128}
    with ascendsim.Simulator(ascendsim.device(**{field: needed_bytes}), values=False):
        flash_attention(x, x, x, tiling=tiling)

    with ascendsim.Simulator(ascendsim.device(**{field: needed_bytes - 1024}), values=False):
        with pytest.raises(Refusal, match=f"{needed_bytes} bytes of {memory}.*{buffers}"):
            flash_attention(x, x, x, tiling=tiling)
        chosen = flash_attention(x, x, x, tiling={"query_block": 128}).tiling
    assert chosen.key_block == 64


def test_the_command_runs_it_on_files(tmp_path):
    q, k, v = operands(20, 40)
    np.savez(tmp_path / "in.npz", q=q, k=k, v=v)
    options = ["--set", "causal=true", "--set", "scale=-0.5", "--tiling", "cores=1"]
    files = ["--input", "in.npz", "--output", "y=y.npy"]
    ascendsim_command("run", "flash_attention", *options, *files, cwd=tmp_path)
    assert share_of_bound(np.load(tmp_path / "y.npy"), q, k, v, scale=-0.5, causal=True) <= 1


def test_the_search_tries_other_blocks_and_pipelines():
    arguments = ["--shape", "64x64", "--workers", "1", "--json"]
    found = json.loads(ascendsim_command("explore", "flash_attention", *arguments).stdout)
    tilings = [candidate["tiling"] for candidate in found["candidates"]]
    for field in ("cores", "query_block", "buffers", "lookahead"):
        assert len({tiling[field] for tiling in tilings}) > 1
