"""What every use case runs in: its context, threads, caches and idempotency."""
