"""What each tool replies. Only `Reply.body` may hold text from traces."""
