"""CDS Hooks: discovery, prefetch and cards."""
