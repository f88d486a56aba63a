"""What is recorded about jobs for later inspection. None of it enters a hash."""
