"""Plumbing that knows nothing of the NPU."""
