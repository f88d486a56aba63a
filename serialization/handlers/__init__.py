"""How each kind of value is written."""

from __future__ import annotations

from serialization.converter import Rule
from serialization.handlers import builtin, delayed, functions, imports, numeric, objects, returnn_objects

# The first that knows a class wins, and the last knows all.
STANDARD_RULES: tuple[Rule, ...] = (
    returnn_objects.rule,
    imports.rule,
    delayed.rule,
    functions.rule,
    numeric.rule,
    builtin.rule,
    objects.rule,
)
