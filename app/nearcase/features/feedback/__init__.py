"""What clinicians did with CDS Hooks cards."""
