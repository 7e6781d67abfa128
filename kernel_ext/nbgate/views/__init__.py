"""Cards, drawn from journal events alone."""
