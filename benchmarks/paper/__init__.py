"""Every experiment of Wang and Zhou (2025). `docs/paper.md` discusses the results."""
