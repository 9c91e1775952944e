"""What a model card and a comparison hold."""
