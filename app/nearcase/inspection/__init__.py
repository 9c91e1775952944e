"""What in a raw table would make a model wrong: mended where that is sure, and otherwise asked about."""
