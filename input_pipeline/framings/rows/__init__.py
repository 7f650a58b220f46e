"""The usual framing, in which each row is one example."""
