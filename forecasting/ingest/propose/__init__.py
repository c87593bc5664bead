"""What `init` drafts."""
