"""Looking at the world: checks, snapshots and previews, before and after a step."""
