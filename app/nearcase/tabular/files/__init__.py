"""CSV and xlsx files to rows of text, and back."""
