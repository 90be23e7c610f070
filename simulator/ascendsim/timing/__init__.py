"""Time: replays the instruction streams of a launch. It never looks at a value."""
