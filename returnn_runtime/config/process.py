"""The options of the process itself, which are read before anything heavy is imported."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ProcessOptions:
    task: str = "train"
    log: str | list[str] | None = None
    log_verbosity: int | list[int] = 3
    use_train_proc_manager: bool = False
    hang_timeout_seconds: float | None = 3600.0
    PYTORCH_CUDA_ALLOC_CONF: str | None = None

    @property
    def log_files(self) -> list[str]:
        names = [self.log] if isinstance(self.log, str) else self.log or []
        return [str(name) for name in names if name and name != "stdout"]

    @property
    def verbosity(self) -> int:
        return self.log_verbosity if isinstance(self.log_verbosity, int) else max(self.log_verbosity, default=3)
