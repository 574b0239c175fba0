"""What else is known about the rows: angles, time order, batches and labels. Each is a stage from rows to rows."""
