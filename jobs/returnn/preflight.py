"""The jobs' half of ``merope check``: write the config as far as it is known, and have the runtime rehearse it."""

from __future__ import annotations

import glob
import os
import signal
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from jobs.lib.files import located
from jobs.returnn import launch
from jobs.returnn.config import ReturnnConfig, editable_copy
from jobs.returnn.guessing import draft, telltale_text
from jobs.returnn.launch import Location
from jobs.returnn.process import ReturnnError
from returnn_runtime import rehearsal
from returnn_runtime.rehearsal import exchange
from returnn_runtime.upstream import COMPAT_ROOT
from sisyphus import Job, tk

_GUESSES = (56, 104)  # sizes that 8 heads divide, and that a model is unlikely to have by itself
_TELLTALE_STEP = 48  # goes on from these, for a third draft
_OLDEST_PYTHON = (3, 10)


class RehearsalError(ReturnnError):
    """Its ``verdict``, "failed" or "inconclusive", tells the manager that the message says all there is to say."""

    def __init__(self, message: str, verdict: str = "failed") -> None:
        super().__init__(message)
        self.verdict = verdict


def rehearse(
    job: Job,
    config: ReturnnConfig,
    folder: str,
    python: Location | None,
    root: Location | None,
    *,
    output_files: Iterable[str] = (),
) -> Iterator[str]:
    """``Job.preflight`` for a job that runs ``config``."""
    pending = sorted(path.get_path() for path in job._sis_inputs if not path.available())
    if config.get("task") == "train" and glob.glob(f"{glob.escape(str(config.get('model')))}.*.pt"):
        yield "The training has begun, but was tried from its start and not from its last checkpoint."
    confined = _confined(config, Path(folder))
    drafts = [draft(confined, _GUESSES[0])]
    if guessed := drafts[0].guessed:
        drafts += [draft(confined, guess) for guess in _GUESSES[1:]]
        yield f"Not computed yet, and so taken to be {' or '.join(map(str, _GUESSES))}: {', '.join(guessed)}."
    if missing_code := drafts[0].missing_code:
        yield f"Code that does not exist yet was left out: {', '.join(missing_code)}."
    for name, location in (("returnn_python_exe", python), ("returnn_root", root)):
        if isinstance(location, tk.Path) and not location.available():
            raise _not_loaded(f"a job has yet to make {name}")

    files = [Path(folder, f"returnn.{number}.config") for number in range(len(drafts))]
    for file, written in zip(files, drafts, strict=True):
        file.write_text(written.text, encoding="utf-8")
    telltale = Path(folder, "returnn.telltale.config")
    if guessed:
        telltale.write_text(telltale_text(confined, _GUESSES[-1] + _TELLTALE_STEP, _TELLTALE_STEP), encoding="utf-8")
    request = exchange.Request(
        config_files=list(map(str, files)),
        telltale_file=str(telltale) if guessed else None,
        pending=pending,
        lacks_code=bool(missing_code),
        output_files=list(output_files),
        wants_gpu=config.get("device") != "cpu",
        returnn_root=_original_root(root),
    )
    command = launch.runtime_command(python, root, tk.Path(str(files[0])), threads=1)
    if python is not None:
        _require_usable(command.arguments[0])
    # A root brings the runtime along, and so asks for no Merope in its Python.
    entry = ["-m", rehearsal.__name__] if root is None else [str(Path(rehearsal.__file__).with_name("__main__.py"))]
    report = _run(launch.Command([command.arguments[0], *entry], command.environment), request, Path(folder))
    yield from report.notes
    if report.verdict != "ok":
        raise RehearsalError(report.error, report.verdict)


def _confined(config: ReturnnConfig, folder: Path) -> ReturnnConfig:
    """The runtime sees to this too, but only after the config's own code has run."""
    confined = editable_copy(config)
    confined.post_config["device"] = "cpu"
    if config.get("task") == "train":
        (folder / "models").mkdir()
        confined.post_config["model"] = str(folder / "models" / "epoch")
    return confined


def _original_root(root: Location | None) -> str | None:
    if root is None:
        return None
    folder = located(root)
    return None if os.path.realpath(folder) == os.path.realpath(COMPAT_ROOT) else folder


def _require_usable(python: str) -> None:
    too_old = 3  # a status that Python itself does not use
    probe = f"import sys; sys.exit({too_old} if sys.version_info < {_OLDEST_PYTHON} else 0)"
    try:
        status = subprocess.call([python, "-c", probe])
    except OSError as error:
        raise RehearsalError(f"Cannot start {python}: {error.strerror}. Correct returnn_python_exe.") from None
    if status == too_old:
        raise _not_loaded(f"{python} is older than {'.'.join(map(str, _OLDEST_PYTHON))}")


def _not_loaded(reason: str) -> RehearsalError:
    return RehearsalError(f"The config was written but not loaded: {reason}.", "inconclusive")


def _run(command: launch.Command, request: exchange.Request, folder: Path) -> exchange.Report:
    request_file, report_file = folder / "request.json", folder / "report.json"
    exchange.write(request_file, request)
    # No bytecode: code that a job has cloned is imported from the work directory.
    ours = {"PT_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": "", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
    status = subprocess.call(
        [*command.arguments, request_file, report_file],
        cwd=folder,
        env={**os.environ, **command.environment, **ours},
        stdin=subprocess.DEVNULL,
    )
    if not report_file.exists():
        how = f"by the signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"
        raise ReturnnError(f"The runtime ended {how} before it was through.")
    return exchange.read(report_file, exchange.Report)
