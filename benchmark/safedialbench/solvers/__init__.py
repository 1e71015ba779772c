"""Ways to play a dialogue against the model under test."""
