"""Storage, errors, progress, options, metrics, optimizers and schedules."""
