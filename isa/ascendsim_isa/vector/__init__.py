"""The vector unit: its op table, the rules of each call, and traced programs."""
