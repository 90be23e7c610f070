"""What is built around kernels: operators, exercises, sample data and pyasc programs."""
