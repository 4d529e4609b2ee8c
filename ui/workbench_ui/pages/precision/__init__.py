"""The Precision page."""
