"""HL7 version 2: its messages as results, its acknowledgements, and a relay for MLLP."""
