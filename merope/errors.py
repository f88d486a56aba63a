"""Errors as users see them."""

from __future__ import annotations

import os
import traceback

_OWN_CODE = (os.path.dirname(__file__) + os.sep, "<frozen importlib")
_GLUE = ("/importlib/__init__.py", "/contextlib.py", "/asyncio/events.py", "/asyncio/base_events.py")


class SetupError(Exception):
    """Something the user can put right. The message says what, where and how, so no traceback is shown."""


def summarize(error: BaseException) -> str:
    """The exception's type, message and notes."""
    return "".join(traceback.format_exception_only(error)).strip()


def user_traceback(error: BaseException) -> str:
    """The traceback without Merope's frames, so that it ends at the user's line. Whole if none is the user's.

    An error that is its caller's fault can name more packages to leave out, in its attribute `hidden_packages`.
    """
    shown, packages = traceback.TracebackException.from_exception(error), getattr(error, "hidden_packages", ())
    hidden = {
        frame.f_code.co_filename
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] in packages
    }
    frames = [frame for frame in shown.stack if not (is_machinery(frame.filename) or frame.filename in hidden)]
    if frames or isinstance(error, SyntaxError):
        shown.stack = traceback.StackSummary.from_list(frames)
    return "".join(shown.format()).rstrip()


def is_machinery(filename: str) -> bool:
    """Whether code in this file only stands between a command and the user's own lines."""
    return filename.startswith(_OWN_CODE) or filename.endswith(_GLUE)
