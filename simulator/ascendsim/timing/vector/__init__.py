"""The time of a vector function: machine code, fusion, banks and the scheduler."""
