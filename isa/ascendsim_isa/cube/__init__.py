"""What the cube core's instructions touch and compute."""
