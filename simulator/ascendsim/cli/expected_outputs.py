"""Compares an operator's outputs with the files that --expect names."""

import ml_dtypes
import numpy as np

from ascendsim.cli import tensor_files
from ascendsim.cli.named_files import Named, Read, raw_files, read_with_headers
from ascendsim.cli.tensor_files import as_type
from ascendsim.host.comparison import Comparison, compare
from ascendsim.toolkit.operators import (
    Operator,
)
from ascendsim_isa.formats.dtypes import Array


def _as_output(found: Read, output: Array, is_hifloat8: bool) -> Array:
    """Packed int4 and the codes of hifloat8 are bytes, which people also save as int8."""
    array = found.array
    is_packed = output.dtype == ml_dtypes.int4 and array.size * 2 == output.size
    if array.dtype == np.int8 and (is_packed or is_hifloat8):
        array = array.view(np.uint8)
    return as_type(array, output.dtype, found.path)


def compare_with(
    files: Named, outputs: dict[str, Array], operator: Operator
) -> dict[str, Comparison]:
    coded = [
        name
        for name, output in outputs.items()
        if name in operator.hifloat8_outputs and output.dtype == np.uint8
    ]
    expected = {}
    for name, found in read_with_headers(files, outputs, operator.input_names).items():
        expected[name] = _as_output(found, outputs[name], name in coded)
    for name, path in raw_files(files).items():
        expected[name] = tensor_files.read_raw(path, outputs[name].shape, outputs[name].dtype)
    return {
        name: compare(outputs[name], array, "hifloat8" if name in coded else None)
        for name, array in expected.items()
    }
