"""Running an export over tables: predictions and their scores."""
