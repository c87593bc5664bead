"""Typed rows to shards of series, and each shard to a panel."""
