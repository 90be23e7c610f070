"""What the Ascend 950's vector instructions mean. NumPy only; nothing here knows about time."""
