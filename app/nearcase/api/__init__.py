"""HTTP: routes, their schemas, and the one error handler."""
