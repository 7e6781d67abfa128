"""The team's policy: who must approve what, and when."""
