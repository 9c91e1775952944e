"""Other systems' languages, translated to and from the features' own."""
