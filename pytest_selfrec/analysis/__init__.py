"""From a table of verdicts to its figures, gates and comparisons. It names no study."""
