"""Side rooms, which an evaluation never imports."""
