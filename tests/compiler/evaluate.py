from workbench.compiler.interpreter import interpret as evaluate  # noqa: F401
