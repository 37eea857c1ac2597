from store.bucket_server import bucket  # noqa: F401
