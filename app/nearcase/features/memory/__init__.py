"""A site's samples, their versions, and the model fitted to them."""
