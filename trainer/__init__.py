"""Options, commands, training and export."""
