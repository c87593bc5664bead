"""Tables as typed rows: layouts, joins and bad rows."""
