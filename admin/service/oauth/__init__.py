"""Signing in to an upstream."""
