"""CSV and xlsx files to typed rows, and back."""
