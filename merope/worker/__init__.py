"""The process that runs one task id of one job."""
