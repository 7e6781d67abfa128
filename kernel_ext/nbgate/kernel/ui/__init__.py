"""The widgets: everything in the kernel that needs ipywidgets. These modules are imported on first use."""
