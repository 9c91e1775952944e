"""External validation: a bundle judged on a labelled table that it was not trained on."""
