"""Rubrics, prompts and parsing that turn a reply into a Verdict."""
