"""What runs in a process of its own beside the gateway. Each prints its port when ready."""
