"""A meeting measured as it happens, by the pipeline's own steps, and a page that shows it."""
