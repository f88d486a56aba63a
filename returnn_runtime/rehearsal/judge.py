"""Decides whether an error is the config's fault: it is if it stays the same when what was invented changes."""

import gc
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from returnn_runtime.rehearsal import doubts, made_up
from returnn_runtime.rehearsal.exchange import Report, Request
from returnn_runtime.rehearsal.made_up import USUAL, Lengths
from returnn_runtime.rehearsal.mishap import Mishap
from returnn_runtime.rehearsal.take import Take
from returnn_runtime.rehearsal.undefined import undefined_names

_SHORT, _FRAMEWISE, _LONG, _AUDIO = Lengths(27, 3), Lengths(108, 108), Lengths(432, 6), Lengths(8640, 6)
_SUBSAMPLED = [Lengths(108, 108 // factor) for factor in (2, 3, 4, 6)]
_OF_THE_CODE = (NameError, ImportError, SyntaxError, AttributeError, KeyError, TypeError)
_OF_A_GUESS = "the guess may be to blame"


@dataclass(frozen=True)
class _Outcome:
    take: Take
    mishap: Mishap | None = None
    doubt: str | None = None

    def fails_like(self, other: "_Outcome") -> bool:
        return bool(self.mishap and other.mishap and self.mishap.gist == other.mishap.gist)

    def is_off_like(self, other: "_Outcome") -> bool:
        """Whether the same two numbers clash in both, and are equally far apart."""
        ours, theirs = self.mishap, other.mishap
        if not (ours and theirs) or ours.excess is None:
            return False
        return (ours.excess, ours.progress) == (theirs.excess, theirs.progress)


def judge(request: Request, perform: Callable[[Take], None]) -> Report:
    """`perform` raises if the take fails. It is called in an empty folder each time."""
    takes = _Takes(request, perform)
    outcome = takes.over_guesses()
    if outcome.doubt == _OF_A_GUESS and outcome.take.has_read_files:
        # Files are unlikely to fit a guess, and the code can be tried without them.
        outcome = takes.over_guesses(takes.guessed_keys())
    return _report(outcome)


class _Takes:
    def __init__(self, request: Request, perform: Callable[[Take], None]) -> None:
        self._request, self._perform = request, perform
        self._folder = os.getcwd()
        self._sizes: set[tuple[str, object]] = set()  # of each key of extern_data, in any take

    def over_guesses(self, guessed_keys: Collection[str] | None = None) -> _Outcome:
        first, *others = self._request.config_files
        outcome = self._over_lengths(self._run(first, USUAL, guessed_keys))
        for config_file in others:
            if not outcome.mishap or outcome.doubt:
                break
            again = self._run(config_file, outcome.take.lengths, guessed_keys)
            if not again.mishap:
                return again
            if not self._is_beyond_guesses(outcome, again):
                return replace(outcome, doubt=_OF_A_GUESS)
        return outcome

    def guessed_keys(self) -> list[str]:
        return [key for key, count in Counter(key for key, _ in self._sizes).items() if count > 1]

    def _is_beyond_guesses(self, outcome: _Outcome, again: _Outcome) -> bool:
        """Whether two errors, each under its own guess, show a mistake that no real value would mend."""
        assert outcome.mishap
        if again.fails_like(outcome):
            if doubts.may_be_of_a_guess(outcome.mishap):
                return False
            # The int of which it speaks may be the guess, in the place of a list or a name.
            return not re.search(r"\bint\b", outcome.mishap.message) or self._telltale(outcome).fails_like(outcome)
        # Two variables are equal only by the guess, so `blank=index` looks like `blank=size` until they differ.
        return again.is_off_like(outcome) and self._telltale(outcome).is_off_like(outcome)

    def _telltale(self, earlier: _Outcome) -> _Outcome:
        assert self._request.telltale_file
        return self._run(self._request.telltale_file, earlier.take.lengths, earlier.take.guessed_keys)

    def _over_lengths(self, usual: _Outcome) -> _Outcome:
        if not usual.mishap or usual.doubt or not usual.take.is_on_made_up_data:
            return usual
        outcome = usual if issubclass(usual.mishap.kind, _OF_THE_CODE) else self._furthest(usual)
        if outcome.mishap and not outcome.doubt:
            return replace(outcome, doubt=doubts.of_made_up_values(outcome.mishap))
        return outcome

    def _furthest(self, usual: _Outcome) -> _Outcome:
        """Look for lengths that suit the model. Failing that, give the error of those that suited it best."""
        templates = usual.take.templates
        has_targets = made_up.has_targets(templates)
        candidates = [_SHORT, _FRAMEWISE, _LONG] if has_targets else [_SHORT, _LONG]
        best = usual
        for lengths in [*candidates, _AUDIO] if made_up.may_be_audio(templates) else candidates:
            outcome = self._again(usual, lengths)
            if not outcome.mishap:
                return outcome
            if lengths == _SHORT and outcome.fails_like(usual) and _clashes_in_size(outcome.mishap):
                return usual
            assert best.mishap
            if outcome.mishap.progress > best.mishap.progress:
                best = outcome
        return self._unless_misaligned(best) if has_targets and not best.doubt else best

    def _unless_misaligned(self, failed: _Outcome) -> _Outcome:
        """An error that changes with both lengths may only say that the real ones are related in some way."""
        inputs, targets = failed.take.lengths
        for changed in (inputs, targets * 2), (inputs * 4 // 3, targets), (inputs * 2, targets * 2):
            outcome = self._again(failed, Lengths(*changed))
            if not outcome.mishap:
                return outcome
            if outcome.fails_like(failed):
                return failed
        passed = (outcome for lengths in _SUBSAMPLED if not (outcome := self._again(failed, lengths)).mishap)
        return next(passed, replace(failed, doubt="the made-up lengths may not be related as the real ones are"))

    def _again(self, earlier: _Outcome, lengths: Lengths) -> _Outcome:
        return self._run(earlier.take.config_file, lengths, earlier.take.guessed_keys)

    def _run(self, config_file: str, lengths: Lengths, guessed_keys: Collection[str] | None) -> _Outcome:
        take = Take(self._request, config_file, lengths, guessed_keys)
        os.chdir(tempfile.mkdtemp(dir=self._folder))
        try:
            self._perform(take)
        except (Exception, SystemExit) as error:
            mishap = Mishap.of(error, take)
        else:
            return _Outcome(take)
        self._sizes.update((key, (template.shape, template.dim)) for key, template in take.templates.items())
        gc.collect()  # this take's model, before the next is built
        return _Outcome(take, mishap, doubts.circumstance(mishap, take))


def _clashes_in_size(mishap: Mishap) -> bool:
    """As opposed to an input that has shrunk to nothing, which reads the same for all that are too short."""
    return mishap.names_sizes and not any(word in mishap.message.lower() for word in ("small", "kernel", "nan"))


def _report(outcome: _Outcome) -> Report:
    take, mishap = outcome.take, outcome.mishap
    notes = list(dict.fromkeys(take.notes))
    slips = list(take.typos)
    if mishap and not outcome.doubt:
        return Report("failed", notes, "\n".join([*slips, str(mishap)]))
    if take.defined_names is not None:
        slips += undefined_names(take.config_file, take.defined_names)
    if take.request.lacks_code:  # which may read those keys, and define those names
        notes, slips = notes + slips, []
    stop = f"It got no further than {take.stage}, but {outcome.doubt}:\n{mishap}" if mishap else ""
    if slips:
        return Report("failed", [*notes, stop] if stop else notes, "\n".join(slips))
    return Report("inconclusive" if mishap else "ok", notes, stop)
