"""How well a model does at a site, and what other tiers would do."""
