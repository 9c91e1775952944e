"""HTML reports and charts. They draw figures and compute none."""
