"""The parts of a pipeline file, and what a change to each of its keys means."""
