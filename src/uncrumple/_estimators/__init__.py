"""The scikit-learn estimators, their file format and their export."""
