"""raycl report"""
