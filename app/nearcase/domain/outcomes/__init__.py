"""What happened to patients: which outcomes count, as what, and from when."""
