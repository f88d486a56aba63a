"""Features from a waveform, and their augmentation, as part of a model."""
