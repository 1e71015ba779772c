"""What the user says next: a script, or a simulated user with a strategy."""
