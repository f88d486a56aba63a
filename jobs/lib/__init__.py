"""What jobs share, and what recipes' own jobs can use."""
