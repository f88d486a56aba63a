"""Merope's speed beside the originals'. Run `make bench` on an idle machine."""
