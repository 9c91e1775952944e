"""What is checked of a table before and after fitting."""
