"""Interactive charts: pyqtgraph draws the Chart records of `workbench.charts`."""
