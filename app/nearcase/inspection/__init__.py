"""What in a raw table would make a model wrong: corrected where that is sure, or else asked about."""
