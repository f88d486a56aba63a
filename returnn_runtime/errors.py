"""The errors that a user can put right: each says what happened, where, and what to do."""

__all__ = ["ConfigError", "DataError", "TrainingError", "UserError"]


class UserError(Exception):
    """A fault in what the user supplied."""


class ConfigError(UserError, ValueError):
    """An option is missing, malformed or not supported."""


class DataError(UserError, ValueError):
    """A file is damaged, or does not hold what the config says."""


class TrainingError(RuntimeError):
    """Training cannot go on from its present state."""
