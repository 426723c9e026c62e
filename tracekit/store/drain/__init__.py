"""Every path from the inbox to the store."""
