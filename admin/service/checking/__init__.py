"""`hushgate doctor`."""
