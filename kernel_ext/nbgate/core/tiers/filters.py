"""The files that text tools pass on, so that an interpreter further along can be bound to them."""

from collections.abc import Sequence

from nbgate.core.tiers.arguments import split
from nbgate.core.tiers.effect import is_free, joined

# Programs that take what a substitution gives them as instructions.
INTERPRETERS = {"sh", "bash", "dash", "zsh", "ksh", "source", ".", "eval", "ssh", "python", "python3"}
INTERPRETERS |= {"psql", "mysql", "mariadb", "sqlite3", "redis-cli", "kubectl", "oc", "helm"}

# The programs, their flags that take a value, and (if the first operand is code) the flags that replace it.
_FILTER_SYNTAX = (
    ("cat tac zcat bzcat xzcat zstdcat gzip gunzip bzip2 bunzip2 xz unxz zstd dos2unix", "", None),
    ("head tail", "-n --lines -c --bytes", None),
    ("base64", "-w --wrap", None),
    ("cut", "-d --delimiter -f --fields -c --characters -b --bytes", None),
    ("sort", "-k --key -t --field-separator -S -T -o", None),
    ("iconv", "-f --from-code -t --to-code -o", None),
    ("m4", "-D -U -I", None),
    ("sed gsed", "-l", "-e --expression -f --file"),
    ("awk gawk mawk nawk", "-F -v", "-f --file"),
    ("grep egrep fgrep zgrep", "-A -B -C -m --max-count --include --exclude", "-e --regexp -f --file"),
    ("jq yq", "--indent -I -o --output-format -p --input-format", "-f --from-file"),
)
_FILTERS = {program: (valued, code) for programs, valued, code in _FILTER_SYNTAX for program in programs.split()}


def filtered_files(words: Sequence[str], folder: str) -> list[str]:
    """Return the files that this command prints in some form.

    The list is empty for a program that is not a known filter.
    """
    program, rest = words[0].rpartition("/")[2], list(words[1:])
    if program == "sudo" and rest:
        return filtered_files(rest, folder)
    if [program, *rest[:1]] in (["kustomize", "build"], ["kubectl", "kustomize"]):
        return _local_files(split(rest[1:], ("--load-restrictor", "--helm-command")).operands[:1], folder)
    if program not in _FILTERS:
        return []
    if program == "jq":
        for at in reversed(range(len(rest))):
            if rest[at] in ("--arg", "--argjson", "--slurpfile", "--rawfile"):
                del rest[at : at + 3]
    elif program == "yq" and rest[:1] in (["e"], ["eval"], ["ea"], ["eval-all"]):
        del rest[0]
    valued, code = _FILTERS[program]
    arguments = split(rest, f"{valued} {code or ''}".split())
    files = arguments.operands[1:] if code and not arguments.has(*code.split()) else arguments.operands
    if arguments.has("--args", "--jsonargs"):
        return []
    return _local_files([word for word in files if not (program.endswith("awk") and "=" in word)], folder)


def _local_files(paths: Sequence[str], folder: str) -> list[str]:
    """Return the paths, placed under `folder`, that are ordinary files and not URLs, devices or temporary files."""
    found = (joined(folder, path) for path in paths if path and "://" not in path)
    return [path for path in found if not is_free(path) and not path.startswith(("/dev/", "/proc/", "/sys/"))]
