"""What all routes share: admission, bodies, responses, errors, logs and metrics."""
