"""Where the money goes: spend by any key, what the input tokens consist of, and what would save some."""
