"""The parts of a training. Each has its own options, and works without the engine."""
