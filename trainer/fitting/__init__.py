"""From loaded rows to a calibrated model: by a search, or by one network's loop."""
