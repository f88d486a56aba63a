"""Reasons to think that an error comes from the rehearsal's conditions, and that the real run would not meet it."""

import re
import sys

from returnn_runtime.errors import TrainingError, UserError
from returnn_runtime.rehearsal.made_up import TAG_MARK
from returnn_runtime.rehearsal.mishap import Mishap
from returnn_runtime.rehearsal.take import BATCHING, CALLBACK, Take

_OF_THE_DEVICE = re.compile(r"(?i)\b(?:cuda|gpu|nvidia|nccl|triton)|'CPU' backend|not implemented for '")
_OF_A_MISSING_PACKAGE = re.compile(r"No module named '\w+'")
_OF_A_RANGE = re.compile(r"^(?!.*(?:tuple index|Dimension) out of).*out of (?:range|bounds)")  # and not of an axis
_OF_A_LABEL = re.compile(r"IndexError: .*empty|KeyError: (?:np\.|\d)")
_ASKS_FOR_A_FILE = re.compile(r"\b(?:exists|is_?file|is_?dir)\(")


def circumstance(mishap: Mishap, take: Take) -> str | None:
    """A reason that no other data and no other guess would remove."""
    request, message = take.request, mishap.message
    if request.lacks_code:
        return "a part of its code does not exist yet"
    if request.is_missed_by(mishap.kind, message) or (request.pending and _ASKS_FOR_A_FILE.search(mishap.line)):
        return "it needs a file that a job has yet to make"
    if _OF_A_MISSING_PACKAGE.search(message) and request.names_pending(sys.path):
        return "the module may be in a folder that a job has yet to make"
    is_misspelt = issubclass(mishap.kind, UserError | NameError | AttributeError | ModuleNotFoundError | LookupError)
    if request.wants_gpu and _OF_THE_DEVICE.search(message) and not is_misspelt:
        return "it seems to need the GPU"
    if request.returnn_root and "process group" in message:
        return "it seems to need the other ranks"
    if issubclass(mishap.kind, MemoryError) or "can't allocate memory" in message:
        return "this machine has too little memory"
    if take.stage == CALLBACK and _is_assertion(mishap):
        return "it may expect the whole dataset, or a trained model"
    is_of_a_label = mishap.is_users_own and (_OF_A_RANGE.match(message) or _OF_A_LABEL.match(message))
    if take.stage == CALLBACK and not take.has_checkpoint and is_of_a_label:
        return "it may expect the outputs of a trained model"
    is_of_the_batch = take.stage == BATCHING and take.is_on_made_up_data and not mishap.is_users_own
    if (is_of_the_batch or mishap.is_rehearsals_own) and not issubclass(mishap.kind, UserError):
        return "the check itself may be to blame"
    return None


def of_made_up_values(mishap: Mishap) -> str | None:
    if issubclass(mishap.kind, TrainingError):
        return "made-up data can give inf or nan where real data does not"
    parses_tags = issubclass(mishap.kind, ValueError | IndexError) and re.search(r"tags?\b", mishap.line)
    if TAG_MARK in mishap.message or (parses_tags and mishap.is_users_own):
        return "it may expect the tags or texts of the real data"
    return "what it asserts may hold for the real data" if _is_assertion(mishap) else None


def may_be_of_a_guess(mishap: Mishap) -> bool:
    """For an error that reads the same under each guess, as it would if all were too small or too large."""
    if issubclass(mishap.kind, UserError | NameError | ImportError | SyntaxError):
        return False
    is_users_test = mishap.is_users_own and issubclass(mishap.kind, AssertionError | ValueError)
    hides_its_numbers = (_OF_A_RANGE.match(mishap.message) and mishap.excess is None) or "descriptor" in mishap.message
    return is_users_test or issubclass(mishap.kind, TrainingError) or bool(hides_its_numbers)


def _is_assertion(mishap: Mishap) -> bool:
    return mishap.is_users_own and issubclass(mishap.kind, AssertionError)
