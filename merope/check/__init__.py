"""`merope check`: has each unfinished job try its work in small, and leaves the setup as it was."""
