"""A site's labelled cases, and the file that holds them."""
