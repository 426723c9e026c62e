"""Keep, redact or drop the content of spans."""
