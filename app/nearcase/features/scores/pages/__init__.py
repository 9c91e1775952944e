"""The console's pages for scoring one patient, or a table."""
