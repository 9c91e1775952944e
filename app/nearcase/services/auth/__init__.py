"""Who may call: keys, sessions, tokens and their issuers."""
