"""What all pages share: the layout, forms and their protection."""
