"""The Matmul object: a tiled multiply, on the cube's basic calls."""
