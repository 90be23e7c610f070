"""The calls of the cube core. Each looks up its instruction, and checks it only the first time."""
