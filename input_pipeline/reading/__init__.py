"""From files and frames to blocks of text cells."""
