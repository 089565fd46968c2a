"""Reads and writes the config files of harnesses."""
