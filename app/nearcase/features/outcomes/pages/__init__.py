"""The console's pages for outcomes: those due, the form for one, a file of many, and learning from them."""
