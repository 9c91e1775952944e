"""The statements, a file for each thing that is stored."""
