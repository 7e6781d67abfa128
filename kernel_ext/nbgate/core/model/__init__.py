"""Everything that is stored. Nothing here is ever renamed or removed."""
