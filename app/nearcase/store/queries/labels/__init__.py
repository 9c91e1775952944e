"""What became of patients: their outcomes, and the samples of a memory."""
