"""From bytes to records: compression, text encodings, JSON, CSV, Parquet and ZIP."""
