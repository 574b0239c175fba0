"""Refining every row's place on the neighbour graph, and placing new rows among the refined ones."""
