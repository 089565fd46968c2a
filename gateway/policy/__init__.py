"""What a key may do: tool lists, changed tools and rate limits."""
