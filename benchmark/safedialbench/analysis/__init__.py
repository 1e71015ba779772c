"""Statistics on the per-turn table."""
