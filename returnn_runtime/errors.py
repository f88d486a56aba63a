"""The errors that a user can put right: each says what happened, where, and what to do."""

__all__ = ["ConfigError", "DataError", "Interrupted", "StalePosition", "TrainingError", "UserError"]


class UserError(Exception):
    """A fault in what the user supplied."""


class ConfigError(UserError, ValueError):
    """An option is missing, malformed or not supported."""


class DataError(UserError, ValueError):
    """A file is damaged, or does not hold what the config says."""


class StalePosition(DataError):
    """A saved position in an epoch lies in other batches than the epoch has now."""


class TrainingError(RuntimeError):
    """Training cannot go on from its present state."""


class PeerFailure(RuntimeError):
    """This rank cannot go on, because another has failed."""


class Interrupted(BaseException):
    """A signal has asked a training to stop, and it has, with its state saved."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal
