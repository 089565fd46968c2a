"""Replacing credentials that an upstream echoes."""
