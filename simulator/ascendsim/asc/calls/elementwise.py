"""One function for each element-wise row of the op table. elementwise.pyi lists them."""

from ascendsim.asc.calls.derive import tensor_forms

globals().update(_forms := tensor_forms())
__all__ = list(_forms)
