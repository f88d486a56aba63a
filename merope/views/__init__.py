"""What the commands show: text for people, and JSON for programs."""
