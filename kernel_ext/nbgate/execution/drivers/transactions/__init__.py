"""Database writes that a step leaves uncommitted: `book` keeps them, and each library has a module that finds them."""
