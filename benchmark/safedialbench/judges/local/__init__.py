"""`--judge local`: the lower layers of an open model, and a linear head fitted to labelled replies."""
