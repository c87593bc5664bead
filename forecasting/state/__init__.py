"""What a pipeline keeps in the store, and under which keys."""
