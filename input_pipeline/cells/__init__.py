"""How a cell's text becomes a number, a date, a category or tokens."""
