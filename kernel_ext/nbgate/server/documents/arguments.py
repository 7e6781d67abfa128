"""What a route takes that needs only its place."""

import msgspec


class Nothing(msgspec.Struct):
    """No arguments."""
