"""`raycl submit` and `raycl job`: sending a sweep to a cluster, and bringing its rows back."""
