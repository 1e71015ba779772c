"""Evaluations that live in a folder: running, resuming, scoring, judging again and estimating."""
