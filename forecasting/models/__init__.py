"""The window sampler, the model contract, and one file per family."""
