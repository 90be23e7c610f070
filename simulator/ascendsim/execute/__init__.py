"""Values: GM, UB, the cores, and the executor of vector functions."""
