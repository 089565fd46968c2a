"""Rules and shapes, with no I/O."""

__version__ = "0.1.0"
