"""Shape inference."""
