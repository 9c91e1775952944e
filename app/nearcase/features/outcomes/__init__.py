"""What happened to scored patients: which outcomes are due, recording them, and which count."""
