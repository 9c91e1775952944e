"""A patient over time: their visits, what is known of them at each, and the trend."""
