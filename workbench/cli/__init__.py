"""The command line. The commands are in `commands/`, and the modules here are the framework that runs them."""
