"""Logged conversations. A format only yields messages; grouping and ordering are shared by all."""
