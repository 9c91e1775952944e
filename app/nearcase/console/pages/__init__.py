"""The console's routes, a file for each group of pages."""
