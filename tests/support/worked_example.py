"""One record of more_examples.json: its inputs as arrays, and the test of its outputs."""

import numpy as np

import ascendsim
from ascendsim import asc
from harness import in_ub

SPARE_ELEMENTS = 1024  # Beyond a record's longest list, so that whole registers and repeats fit.
KEPT_BYTE = 0x5A  # What every byte of a fresh output holds, which is how "keep" is recognised.


def listed(values):
    if isinstance(values, dict):
        first, count = values["arange"]
        return [first + k for k in range(count)]
    return values if isinstance(values, list) else [values]


def encode(values, dtype):
    """The numbers in a NumPy type: integers wrap, and floats round."""
    if dtype.kind in "iub":
        return np.array([int(value) % 2**64 for value in values], np.uint64).astype(dtype)
    with np.errstate(over="ignore"):
        return np.array([float(value) for value in values]).astype(dtype)


class Example:
    def __init__(self, record):
        self.record = record
        self.api = record["api"]
        self.args = record["args"]
        self.inputs = {name: listed(values) for name, values in record["input"].items()}
        expected = record["expected"]
        if not isinstance(expected, dict) or "arange" in expected:
            expected = {"dst": expected}
        self.expected = {name: listed(values) for name, values in expected.items()}
        lengths = [len(values) for values in (*self.inputs.values(), *self.expected.values())]
        self.room = asc.align_up(max(lengths) + SPARE_ELEMENTS, 256)

    @property
    def count(self):
        """The argument of that name, or else the length of the first input."""
        if "count" in self.args:
            return self.args["count"]
        return len(next(iter(self.inputs.values())))

    def dtype(self, name="src"):
        types = self.record["dtype"]
        if isinstance(types, dict):
            types = types.get(name, types.get("src"))
        return getattr(asc, types)

    def array(self, name, dtype=None):
        """An input, with just the elements that are listed."""
        dtype = dtype or self.dtype(name)
        return encode(self.inputs[name], np.dtype(dtype.storage))

    def padded(self, name, dtype=None, elements=None):
        """An input, followed by zeros."""
        values = self.array(name, dtype)
        whole = np.zeros(elements or self.room, values.dtype)
        whole[: len(values)] = values
        return whole

    def fresh(self, name="dst", dtype=None, elements=None):
        """An array for an output, before the call."""
        dtype = dtype or self.dtype(name)
        size_bytes = (elements or self.room) * dtype.sizeof()
        return np.full(size_bytes, KEPT_BYTE, np.uint8).view(dtype.storage)

    def in_ub(self, body, outputs=("dst",), inputs=None):
        """Calls body(*outputs, *inputs) on tensors in UB, and returns the outputs by name."""
        inputs = list(self.inputs) if inputs is None else inputs
        arrays = [self.fresh(name) for name in outputs]
        arrays += [self.padded(name) for name in inputs]
        results = in_ub(body, *arrays)
        return dict(zip(outputs, results, strict=False))

    def require(self, outputs):
        """`outputs` is dst, or else it maps each name to an array, a list or a number."""
        if not isinstance(outputs, dict):
            outputs = {"dst": outputs}
        for name, wanted in self.expected.items():
            self._require_output(name, np.ravel(outputs[name]), wanted)

    def _require_output(self, name, actual, wanted):
        assert len(actual) >= len(wanted), f"{name} has only {len(actual)} elements"
        kept = [k for k, value in enumerate(wanted) if value == "keep"]
        assert (actual[kept].view(np.uint8) == KEPT_BYTE).all(), f"{name} is written too widely"
        stated = [k for k, value in enumerate(wanted) if value not in (None, "keep")]
        expected = encode([wanted[k] for k in stated], actual.dtype)
        rtol = self.record["rtol"]
        atol = self.record.get("atol", 0)
        if rtol or atol:
            found = actual[stated].astype(float)
            np.testing.assert_allclose(found, expected.astype(float), rtol, atol, err_msg=name)
        else:
            result = ascendsim.compare(actual[stated], expected)
            assert result, f"{name}: {result}"
