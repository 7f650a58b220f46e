"""One module for each format whose columns have types."""
