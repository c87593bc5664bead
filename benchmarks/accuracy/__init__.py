"""Our presets and families beside the peers, on a folder of sets."""
