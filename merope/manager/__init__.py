"""Decides what runs when, and what a failure means."""
