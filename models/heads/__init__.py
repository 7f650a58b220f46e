"""A head is a task. Nothing outside these packages knows what the task is."""
