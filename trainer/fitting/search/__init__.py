"""The search for the best ensemble within a budget."""
