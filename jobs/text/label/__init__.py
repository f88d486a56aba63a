"""Jobs that make the labels of a model."""
