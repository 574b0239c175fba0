"""The solver's terms in plain torch, for any device. Within a step nothing is read back from it, or sent to it."""
