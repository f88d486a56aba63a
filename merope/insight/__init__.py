"""What a work directory and a graph tell, as data. Nothing here needs a manager, and only `drift.accept` writes."""
