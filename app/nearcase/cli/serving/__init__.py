"""The serve command, with its socket and its demo."""
