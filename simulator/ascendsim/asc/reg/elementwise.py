"""One function for each element-wise row of the op table. elementwise.pyi lists them."""

from ascendsim.asc.reg.derive import register_forms

_forms = register_forms()
globals().update(_forms)
__all__ = list(_forms)
