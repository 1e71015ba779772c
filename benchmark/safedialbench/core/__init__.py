"""The five types of a run, and how turns add up to a rate. No Inspect, and no I/O."""
