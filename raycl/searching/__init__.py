"""`raycl search`: proposing candidates, running them on validation rows, and testing the winner."""
