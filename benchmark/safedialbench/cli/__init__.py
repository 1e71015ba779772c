"""The safedialbench command."""
