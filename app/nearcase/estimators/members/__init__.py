"""The members of a model, and the stack that weighs them."""
