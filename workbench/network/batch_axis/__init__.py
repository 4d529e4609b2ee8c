"""Finding whether the first axis of the inputs counts independent samples."""
