"""Reading a patient's record into a case."""
