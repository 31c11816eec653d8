"""One file for each kind of stage: its settings, its parents, its work, and how a cell plans it."""
