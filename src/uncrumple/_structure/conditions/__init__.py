"""Where the rows of two conditions differ in number."""
