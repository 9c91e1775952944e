"""Who may context: keys, sessions, tokens and their issuers."""
