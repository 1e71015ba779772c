"""The paper's tables and figures, from its published numbers or from runs."""
