"""Work of the vector unit that does not fit lanes: transposes, compaction and sorting."""
