"""The seal: what it covers, and how it is signed."""
