"""HTML pages and the files written beside them."""
