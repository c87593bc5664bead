"""Series on one regular calendar, and the schema by which a feed becomes them."""
