"""Who answers: a model or the user's own system, with any defence around it."""
