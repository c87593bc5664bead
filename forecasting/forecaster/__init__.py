"""The fitted thing that is saved and served: its members, their ensemble and its calibration."""
