"""Who may call: keys, sessions, tokens and their issuers, and people's sign-in."""
