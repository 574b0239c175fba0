"""The one loop finder, for training, diagnosis and `find_loops`."""
