"""Why runs fail: the reasons that failed runs share, and the order in which to review the rest."""
