"""The forwarding path, sessions, upstream kinds, the stdio bridge, request log and metrics."""
