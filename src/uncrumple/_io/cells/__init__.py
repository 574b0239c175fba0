"""AnnData, count matrices and cytometry."""
