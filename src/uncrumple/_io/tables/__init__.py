"""Text tables, spreadsheets, JSON and Parquet."""
