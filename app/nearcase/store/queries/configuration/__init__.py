"""Models and sites as an operator sets them, and the snapshot of that which servers cache."""
