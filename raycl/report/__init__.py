"""Tables and figures from a store. Nothing here trains."""
