"""Tools for finding out whether a judge can be trusted."""
