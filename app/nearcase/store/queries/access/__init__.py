"""Who may call, and the trail of what they did."""
