"""The run panel and the inbox: what they show, which buttons they offer, and what those do."""
