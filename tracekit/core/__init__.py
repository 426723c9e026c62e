"""What every layer shares: settings, errors, JSON, formatting and workers."""
