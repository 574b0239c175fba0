"""Files in and out. `reading.read` turns any supported file into a `Dataset`; `writing` holds the way back."""
