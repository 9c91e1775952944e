"""The statements behind trends and the worklist."""
