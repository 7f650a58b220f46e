"""Models that train on every fold at once, and that an ensemble can hold."""
