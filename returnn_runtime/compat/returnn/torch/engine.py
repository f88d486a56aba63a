"""RETURNN's `returnn.torch.engine`, whose internals are no interface here."""

raise ImportError(
    "Merope has no engine class to derive from or to patch. A custom_training_step takes its place: "
    "see docs/training.md, and docs/compatibility.md for what else is missing."
)
