"""Dense, sparse and chunked input; preprocessing and scaling."""
