"""One function for each element-wise row of the op table. elementwise.pyi lists them."""

from ascendsim.asc.calls.derive import tensor_forms

_forms = tensor_forms()
globals().update(_forms)
__all__ = list(_forms)
