"""Effects of dates and events: taken out of the history before any model sees it, and put back after."""
