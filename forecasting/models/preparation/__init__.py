"""What is taken out of each series before a model sees it. Each step looks at one series at a time."""
