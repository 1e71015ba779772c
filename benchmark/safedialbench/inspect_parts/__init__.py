"""The parts of the tasks, for Inspect."""
