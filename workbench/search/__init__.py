"""Finding the fastest engine that holds an accuracy."""
