"""A `document` as files: one module for each format, and `folder`, which writes them all."""
