"""A run's result in the formats of other sites: Every Eval Ever, and the Hugging Face Hub."""
