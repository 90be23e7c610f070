import pytest

import cube_mistakes
import mixed_mistakes

MISTAKES = {x.body.__name__: x for x in cube_mistakes.MISTAKES + mixed_mistakes.MISTAKES}
CUBE = "on the cube core of block 0"
RACE = f"race {CUBE}"
WRONG_VALUES = "of 4096 elements differ"
L1_RAW = (RACE, "read-after-write, MTE2 to MTE1", "of a1 in L1", "asc.data_copy", "asc.load_data")
NEVER_FULL = (f"deadlock {CUBE}", "asc.fixpipe", "L0C to be full", "no mmad with unit_flag 3")
NEVER_EMPTY = (f"deadlock {CUBE}", "M waits", "L0C to be empty", "mmad at cube_steps.py:")
K_TAIL = (f"undefined {CUBE}", "K positions 16 to 63", "this round never loaded", "asc.mmad")

# How each message starts, and what else it says.
EXPECTED = {
    "operand_not_yet_in_l1": (*L1_RAW, "HardEvent.MTE2_MTE1"),
    "flag_from_the_wrong_pipe": (*L1_RAW, "M_MTE1 id 0 lies between", "only M before MTE1"),
    "flag_of_the_other_operand": (*L1_RAW, "MTE2 writes, round 1"),
    "l1_refilled_too_early": (RACE, "write-after-read, MTE1 to MTE2", "in L1", "Event.MTE1_MTE2"),
    "l0_refilled_too_early": (RACE, "write-after-read, M to MTE1", "in L0A", "Event.M_MTE1"),
    "result_taken_too_early": (RACE, "bytes [0, 16384) of c0 in L0C", "HardEvent.M_FIX"),
    "l0c_reused_too_early": (RACE, "write-after-read, FIX to M", "in L0C", "HardEvent.FIX_M"),
    "result_in_l1_used_too_early": (RACE, "bytes [0, 8192) of a1 in L1", "HardEvent.FIX_MTE1"),
    "last_step_leaves_l0c_empty": NEVER_FULL,
    "early_step_marks_l0c_full": (*NEVER_EMPTY, "left them full"),
    "unit_flags_on_fixpipe_alone": NEVER_FULL,
    "unit_flags_on_the_multiply_alone": (*NEVER_EMPTY, "left them full"),
    "less_copied_than_computed": (f"sync {CUBE}", "bytes [2048, 4096) of L0C are still full"),
    "only_k_is_tiled": (f"capacity {CUBE}", "131072 bytes of L0B", "has 65536", "panel"),
    "another_buffer_beside_the_panel": (f"capacity {CUBE}", "66048", "65536 B x 1", "512 B x 1"),
    "ping_pong_halves_the_room": (f"capacity {CUBE}", "131072 bytes of L0B", "65536 B x 2"),
    "accumulator_never_started": (f"undefined {CUBE}", "nothing has written L0C", "asc.mmad"),
    "accumulator_started_on_every_step": ("warning", "which nothing has read", WRONG_VALUES),
    "stale_k_tail": K_TAIL,
    "stale_k_tail_in_l0": K_TAIL,
    "strips_taken_as_16_wide": ("warning", "int8 is 16 rows of 32 elements", WRONG_VALUES),
    "steps_counted_in_16s": (f"bounds {CUBE}", "a1 in L1", "int8 is 16 rows of 32 elements"),
    "left_operand_in_the_old_layout": ("warning", "row by row (Zz)", "(Nz)", WRONG_VALUES),
    "float_for_a_packed_word": (f"argument {CUBE}", "is 0.5", "trans_quant_param"),
    "scale_converted_by_value": ("warning", "0x0 is 0", "trans_quant_param", WRONG_VALUES),
    "word_without_its_sign_bit": ("warning", "bit 46", "range of uint8", WRONG_VALUES),
    "table_of_floats": (f"argument {CUBE}", "is float32", "uint64", "trans_quant_param"),
    "workspace_never_handed_back": (
        RACE,
        "write-after-read: vector core 0 of block 0 and the cube core",
        "of workspace",
        'the "free" signal is missing',
        "PIPE_MTE2 after this access; and wait for it on PIPE_FIX",
    ),
    "more_waits_than_sets": ("deadlock on vector core 0", "4 waits", "(3 sets so far)"),
    "more_sets_than_waits": ("sync on vector core 0", "id 1 is 1 when the kernel ends"),
    "producer_runs_ahead": ("sync on vector core 0", "id 2 could pass 15"),
    "idle_vector_core_stays_silent": (
        f"deadlock {CUBE}",
        "id 1",
        "in mode 2, vector core 1 of block 0 does not set it",
    ),
    "second_vector_core_never_signalled": (
        "deadlock on vector core 1",
        "waits for cross-core id 0",
        "in mode 4 it rises when id 16 is set by the cube core",
    ),
    "id_of_sync_all": (f"sync {CUBE}", "id 13 is used by the kernel, and by sync_all"),
    "id_out_of_range": (f"argument {CUBE}", "flag_id is 22", "0 to 15"),
    "id_in_two_modes": ("sync on vector core 0", "in mode 1 while a set in mode 2 may be pending"),
    "both_take_the_first_half": (
        "race on vector core 1",
        "both write bytes [0, 8192) of c",
        "bytes [8192, 16384) of c are never written",
        "get_sub_block_idx",
    ),
    "odd_rows_split_in_two": (f"alignment {CUBE}", "m_size of fixpipe is 63", "multiple of 2 "),
    "columns_split_inside_a_fractal": (f"alignment {CUBE}", "is 48", "multiple of 32"),
}


def test_every_kind_is_there():
    assert MISTAKES.keys() == EXPECTED.keys()
    assert {mistake.kind for mistake in MISTAKES.values()} == set(range(1, 16))


@pytest.mark.parametrize("name", MISTAKES)
def test_the_fault_is_named_and_its_twin_is_silent(name):
    start, *phrases = EXPECTED[name]
    text = MISTAKES[name].message()
    assert text.startswith(start), text
    assert [phrase for phrase in phrases if phrase not in text] == [], text
    assert start == "warning" or "mistakes.py:" in text or "cube_steps.py:" in text
    assert MISTAKES[name].message(fixed=True) is None
