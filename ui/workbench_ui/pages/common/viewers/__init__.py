"""The dialogs that look into a layer's weights, and into an engine's generated source."""
