"""The data's loops and groups, each tested against what chance gives."""
