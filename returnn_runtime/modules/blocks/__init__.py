"""Encoders and decoders, and the layers that they are made of."""
