"""A small real service, and a tour that changes it."""
