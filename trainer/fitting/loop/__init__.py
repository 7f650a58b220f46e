"""The train-and-evaluate loop."""
