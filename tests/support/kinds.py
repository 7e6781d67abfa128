"""What a test needs. One that starts a kernel or a server must say so, or `make quick` would not stay quick."""

KINDS = ("kernel", "service", "browser", "packaging")
current = []  # The test that is running. It is empty in the benchmarks and the killed runs.


def is_quick(item):
    return not any(item.get_closest_marker(kind) for kind in KINDS)


def is_slow(item):
    return any(item.get_closest_marker(kind) for kind in KINDS if kind != "kernel")


def starting(kind):
    assert not any(map(is_quick, current)), f"This test starts a {kind}. Mark it with pytest.mark.{kind}."
