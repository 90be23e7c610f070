"""What a launch leaves behind, as data, and the files that hold it. `report` draws the views.

Only `from_launch` and what it uses know how instructions are recorded and timed.
"""
