"""From files to encoded arrays."""
