"""Use cases, shared by the API, FHIR and the console."""
