"""What the gateway notes of each request: the log, metrics and last use."""
