"""The web page: static files that use the admin API."""
