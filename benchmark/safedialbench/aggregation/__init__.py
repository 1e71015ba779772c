"""Turns to dialogues to rates. Inspect's metrics and every report share this code."""
