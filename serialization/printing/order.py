"""Puts each setting after the names that it uses, and finds the names that nothing defines."""

from __future__ import annotations

import builtins
import difflib
from collections.abc import Collection, Iterable, Sequence

from serialization import snippets
from serialization.errors import refusal
from serialization.printing.statements import Assignment, Statement, Verbatim
from serialization.tree import Need

_PREDEFINED = frozenset({*vars(builtins), "config", "__file__", "__builtins__"})


def in_running_order(
    prolog: Sequence[Statement], settings: Sequence[Assignment], epilog: Sequence[Statement]
) -> list[Statement]:
    """As given, except that a setting waits for another one, or for the part of the epilog, whose name it uses."""
    order = _Order(prolog, settings, epilog)
    for statement in [None, *epilog]:
        if statement:
            order.place(statement)
        for setting in settings:
            if setting not in order.placed and not order.waits_for_epilog(setting):
                order.place(setting)
    return [*prolog, *order.placed]


def require_defined(statements: Sequence[Statement], given: Collection[str]) -> None:
    """Refuse the use of a name that is provably unknown at that point. `given` are names that will be added."""
    everything = _PREDEFINED.union(given, *(statement.binds for statement in statements))
    so_far = {*_PREDEFINED, *given}
    is_complete = not any(statement.may_bind_anything for statement in statements)
    for statement in statements:
        if statement.may_bind_anything:
            return
        for need in statement.needs:
            if need.name not in so_far and (not need.when_called or (is_complete and need.name not in everything)):
                raise refusal(need.where, _unknown(need.name, everything))
        so_far |= statement.binds


def _unknown(name: str, everything: Collection[str]) -> str:
    if name in everything:
        return f"the name {name} is used before it is defined. Define it in python_prolog, ahead of this."
    similar = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, everything, 1, 0.8))
    return f"nothing defines the name {name}.{similar} Import it in python_prolog, or pass the object itself."


class _Order:
    def __init__(
        self, prolog: Sequence[Statement], settings: Sequence[Assignment], epilog: Sequence[Statement]
    ) -> None:
        self.placed: dict[Statement, None] = {}
        self._settings = {setting.name: setting for setting in settings}
        self._epilog = epilog
        self._from_prolog = {name for statement in prolog for name in statement.binds}
        self._is_prolog_open = any(statement.may_bind_anything for statement in prolog)
        self._waiting: set[Statement] = set()

    def place(self, statement: Statement, need: Need | None = None) -> None:
        """With a `need`, ahead of its turn."""
        if statement in self.placed:
            return
        if need and (statement in self._waiting or isinstance(statement, Verbatim)):
            raise refusal(
                need.where,
                f"this uses the name {need.name}, which is defined only after this setting is needed. "
                "Define it in python_prolog.",
            )
        self._waiting.add(statement)
        for setting in self._settings_before(statement):
            self.place(setting)
        for own_need, source in self._sources(statement):
            self.place(source, own_need)
        self.placed[statement] = None

    def waits_for_epilog(self, setting: Statement, seen: Collection[Statement] = ()) -> bool:
        sources = (source for _, source in self._sources(setting) if source not in self.placed and source not in seen)
        if any(source in self._epilog or self.waits_for_epilog(source, (*seen, setting)) for source in sources):
            return True
        return any(part not in self.placed for _, source in self._sources(setting) for part in self._called_by(source))

    def _called_by(self, source: Statement) -> list[Statement]:
        """The parts of the epilog that a function of `source` may need, should the setting call it."""
        found = [source]
        for caller in found:
            words = snippets.names_in(caller.text or "") - caller.binds if isinstance(caller, Verbatim) else set()
            found += (part for part in self._epilog if part not in found and words & part.binds)
        return found[1:]

    def _settings_before(self, statement: Statement) -> Iterable[Assignment]:
        """The epilog may read or replace any setting, unless that setting is what it defines under the same name."""
        for name in sorted((statement.reads | statement.binds) & self._settings.keys()):
            setting = self._settings[name]
            is_taken_over = any(need.name == name and source is statement for need, source in self._sources(setting))
            if statement in self._epilog and not is_taken_over:
                yield setting

    def _sources(self, statement: Statement) -> Iterable[tuple[Need, Statement]]:
        """The statements after the prolog whose names a setting uses as the file is loaded."""
        if not (isinstance(statement, Assignment) and statement.is_setting):
            return
        for need in statement.needs:
            if need.when_called or need.name in self._from_prolog:
                continue
            candidates = [self._settings.get(need.name), *(part for part in self._epilog if need.name in part.binds)]
            if need.name in _PREDEFINED or self._is_prolog_open:  # then only an explicit import is surely meant
                candidates = [part for part in candidates if isinstance(part, Assignment) and not part.is_setting]
            if source := next((part for part in candidates if part and part is not statement), None):
                yield need, source
