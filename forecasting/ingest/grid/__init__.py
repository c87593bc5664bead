"""The frequency and the origin of a feed."""
