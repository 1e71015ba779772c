"""Drafting, reviewing and auditing new dialogues."""
