"""Tables and queries. No SQL lives anywhere else."""
