"""What an admin can do. The API, the CLI and the page hold no rules of their own."""
