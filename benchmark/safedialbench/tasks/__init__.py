"""The Inspect tasks."""
