"""Real applications with Redis as their cache, and what a warm-up by request does for them."""
