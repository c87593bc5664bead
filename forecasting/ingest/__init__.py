"""Raw bytes to panels."""
