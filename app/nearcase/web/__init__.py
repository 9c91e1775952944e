"""What the API, FHIR and the console share of HTTP: admission, bodies, replies, logs and metrics."""
