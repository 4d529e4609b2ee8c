"""`Workspace`, which the window, the command line and Python share."""
