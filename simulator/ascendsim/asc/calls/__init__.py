"""Calls on UB tensors. Each is the small vector function that it is on the 950."""
