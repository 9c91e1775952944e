"""Telling other systems of alerts and scores, by the Standard Webhooks specification."""
