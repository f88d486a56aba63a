"""Job classes, under the module paths, names and hashes of i6_core."""
