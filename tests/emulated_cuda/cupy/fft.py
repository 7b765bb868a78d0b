"""Empty, but array-api-compat imports it."""
