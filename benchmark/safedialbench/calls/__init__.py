"""Model calls: the one place where a provider's answer or failure becomes a Reply."""
