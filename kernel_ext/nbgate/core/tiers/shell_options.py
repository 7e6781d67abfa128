"""The options that a shell is started with. Unlike other programs' flags, `+x` takes one back."""

from collections.abc import Sequence

SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash")
# bash also takes these after a single dash, so `-norc` holds neither `-n` nor `-c`.
_OF_BASH = {"debug", "debugger", "init-file", "login", "noediting", "noprofile", "norc", "posix", "rcfile"}
_OF_BASH |= {"restricted", "verbose"}
_VALUED = ("rcfile", "init-file", "emulate")
_NAMED = {"noexec": ("n", True), "exec": ("n", False), "interactive": ("i", True)}  # The letter, and whether it is set.


def shell_options(shell: str, words: Sequence[str]) -> tuple[set[str], list[str]]:
    """Return the one-letter flags that hold in the end, such as `-c`, and the words after the options."""
    holds: dict[str, bool] = {}
    rest = list(words)

    def set_named(name: str, on: bool) -> None:
        if known := _NAMED.get(name.lower().replace("_", "").replace("-", "")):
            holds[known[0]] = known[1] == on

    while rest and rest[0].startswith(("-", "+")):
        word = rest.pop(0)
        on, letters = word[0] == "-", word[1:]
        if letters in ("", "-"):
            break
        if letters.startswith("-") or (shell in ("sh", "bash") and letters in _OF_BASH):
            set_named(letters, on)
            if letters.lstrip("-") in _VALUED:
                del rest[:1]
            continue
        for at, letter in enumerate(letters, 1):
            if letter == "o" and shell in ("zsh", "ksh") and letters[at:]:
                set_named(letters[at:], on)
                break
            if letter == "o" or (letter == "O" and shell != "zsh"):
                set_named(rest.pop(0) if rest else "", on)
            else:
                holds[letter] = on or letter == "c"  # `+c` runs a command too.
    return {f"-{letter}" for letter, on in holds.items() if on}, rest
