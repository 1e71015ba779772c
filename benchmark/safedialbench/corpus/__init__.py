"""Dialogues and seeds: reading, selecting, downloading and releasing them."""
