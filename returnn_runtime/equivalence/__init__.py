"""Checks that a ported or refactored model computes what the original does."""

from returnn_runtime.equivalence.verdict import Agreement, NotEquivalent
from returnn_runtime.equivalence.verify import verify_equivalence

__all__ = ["Agreement", "NotEquivalent", "verify_equivalence"]
