"""Logs, folders and imported files, read into one per-turn table."""
