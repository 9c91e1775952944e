"""CSV files, xlsx files and data frames to rows of text, and back."""

# The template's second sheet, which explains the first.
GUIDE_SHEET = "Guide"
ROWS_OF_A_SHEET = 1_048_576
# The text of a formula that has no result yet.
UNCALCULATED = "#UNCALCULATED!"
