"""Writes a config's `forward_step` with a checkpoint as an ONNX model, and tries that model."""
