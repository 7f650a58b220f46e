"""Feature columns: from a row's values to a model's inputs."""
