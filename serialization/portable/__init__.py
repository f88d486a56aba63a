"""Forms of a value that Sisyphus can hash, search, copy and pickle, where it cannot with the value itself."""
