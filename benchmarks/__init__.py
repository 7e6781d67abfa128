"""nbgate and its peers, side by side. docs/speed.md has the method and the figures."""
