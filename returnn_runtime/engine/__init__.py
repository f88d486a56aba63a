"""The tasks, put together from the runtime's parts."""
