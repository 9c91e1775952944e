"""Specs, cases, units, tiers, trend rules and errors. No I/O."""
