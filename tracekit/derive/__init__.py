"""Turn spans into steps, invocations and runs. Pure functions: nothing here touches a store."""

# Raise this when a rule changes what is derived. Stores re-derive their runs when it differs.
VERSION = 9
