"""The Measure page, its tabs and its dialogs."""
