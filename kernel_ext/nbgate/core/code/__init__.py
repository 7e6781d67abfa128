"""Reading Python and bash without running them."""
