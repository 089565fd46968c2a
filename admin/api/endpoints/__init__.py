"""One module a topic, each with an `ENDPOINTS` list."""
