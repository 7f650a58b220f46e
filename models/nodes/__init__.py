"""What is learned, as frozen values that any back end runs."""
