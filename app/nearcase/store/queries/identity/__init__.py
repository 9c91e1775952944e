"""All that is held about one patient: counting, merging and erasing it."""
