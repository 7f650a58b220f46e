"""A job's plumbing: its options, its folder, its host and its replicas."""
