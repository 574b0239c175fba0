"""PLY, OBJ, PCD and LAS."""
