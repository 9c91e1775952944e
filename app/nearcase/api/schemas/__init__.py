"""The JSON that routes take and give."""
