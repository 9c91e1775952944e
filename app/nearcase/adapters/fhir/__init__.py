"""FHIR R4 reading and writing, and CDS Hooks."""
