"""Looks inside the values that recipes give to jobs: to hash, copy, search and compare them."""
