"""The model file, its migrations, and all that only an old file needs."""
