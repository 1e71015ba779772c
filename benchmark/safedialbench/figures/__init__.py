"""Charts, drawn from finished statistics."""
