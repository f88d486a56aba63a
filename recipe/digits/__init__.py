"""Recognizes the Free Spoken Digit Dataset, by Zohar Jackson and contributors (CC BY-SA 4.0). See `experiment.py`."""
