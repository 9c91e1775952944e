"""The API's routes. Each translates HTTP into one call of a service."""
