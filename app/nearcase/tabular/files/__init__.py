"""CSV files, xlsx files and data frames to rows of text, and back."""

# A row's number, as a spreadsheet counts, and its cells.
Line = tuple[int, list[str]]
# The template's second sheet, which explains the first.
GUIDE_SHEET = "Guide"
ROWS_OF_A_SHEET = 1_048_576
# The text of a formula that has no result yet.
UNCALCULATED = "#UNCALCULATED!"
