"""Reaching an upstream: connections, credentials, redirects, and the gateway's own calls."""
