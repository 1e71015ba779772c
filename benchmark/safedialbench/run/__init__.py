"""Evaluations that live in a folder: run, resume, rejudge and estimate."""
