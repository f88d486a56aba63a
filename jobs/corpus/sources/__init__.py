"""The layouts that corpora come in. Each is read as utterances, which ``assembly`` checks and joins."""
