"""An object as another version of its library might have it."""


class Without:
    """The real object, less one dotted name."""

    def __init__(self, real, name):
        self.__dict__.update(_real=real, _path=name.partition("."))

    def __getattr__(self, attribute):
        first, _, rest = self._path
        if attribute != first:
            return getattr(self._real, attribute)
        if rest:
            return Without(getattr(self._real, attribute), rest)
        raise AttributeError(attribute)
