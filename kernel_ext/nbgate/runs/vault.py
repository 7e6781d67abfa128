"""Stored values. One that holds a secret is encrypted, restores exactly, and is shown only masked."""

import hmac
import json
import secrets
from collections.abc import Callable
from functools import cached_property

from nbgate.core.canonical import digest
from nbgate.core.errors import LedgerError
from nbgate.core.values import trees
from nbgate.core.values.masking import Masker, by_name
from nbgate.core.values.trees import Tree
from nbgate.ledger.base import Ledger

_ENCRYPTED = "secret1-"  # Starts the name of an AES-256-GCM blob: 12 bytes of nonce, then the ciphertext.


class Vault:
    """Its keys are derived from the runner's key, which is not in the ledger."""

    def __init__(self, ledger: Callable[[], Ledger], seed: Callable[[], bytes], masker: Masker) -> None:
        self._ledger, self._seed, self._masker = ledger, seed, masker

    @cached_property
    def _keys(self) -> tuple[bytes, bytes]:
        seed = self._seed()
        return hmac.digest(seed, b"nbgate encryption 1", "sha256"), hmac.digest(seed, b"nbgate digest 1", "sha256")

    def keyed_digest(self, data: bytes | str) -> str:
        """Return a digest that shows whether a secret has changed, and cannot be used to guess it."""
        raw = data.encode("utf-8", "surrogatepass") if isinstance(data, str) else data
        return hmac.digest(self._keys[1], raw, "sha256").hex()

    def put(self, data: bytes) -> str:
        self._ledger().put(name := digest(data), data)
        return name

    def get(self, name: str) -> bytes:
        data = self._ledger().get(name)
        if digest(data) != name:
            raise LedgerError(f"The ledger's value {name} is damaged. Restore the ledger from a backup.")
        return data

    def put_tree(self, tree: Tree, *, secret: bool = False, encrypt: bool = False) -> str:
        """Store a value, and return its name. With `secret`, all of it is one. Raises NotPlainData if too large."""
        held: dict[str, str] = {}

        def note(name: str, value: str) -> str:
            held[value] = name
            return by_name(name, value)

        data = trees.dump(tree)
        self._masker.mask_data(tree, note)
        if not (held or secret or encrypt):
            return self.put(data)
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        plain = json.dumps({"secret": secret, "holds": held}).encode() + b"\n" + data
        name, nonce = _ENCRYPTED + self.keyed_digest(plain), secrets.token_bytes(12)
        self._ledger().put(name, nonce + AESGCM(self._keys[0]).encrypt(nonce, plain, name.encode()))
        return name

    def _open(self, name: str) -> tuple[Tree, bool]:
        if not is_encrypted(name):
            return trees.load(self.get(name)), False
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        data = self._ledger().get(name)
        try:
            plain = AESGCM(self._keys[0]).decrypt(data[:12], data[12:], name.encode())
        except (InvalidTag, ValueError):
            raise LedgerError(
                "A stored value holds a secret, and this runner key does not decrypt it. Use the key of the first run.",
                "give this command in the home that ran the change, or set NBGATE_RUNNER_KEY to that home's runner_key",
            ) from None
        head, _, stored = plain.partition(b"\n")
        about = json.loads(head)
        for value, owner in about["holds"].items():  # It may have been rotated since, and is still a secret.
            self._masker.add(owner, value)
        return trees.load(stored), about["secret"]

    def exact(self, name: str) -> Tree:
        """Return a stored value as it was, secrets included."""
        return self._open(name)[0]

    def shown(self, name: str) -> Tree:
        """Return a stored value with its secrets redacted."""
        tree, secret = self._open(name)
        return self.redact(tree, secret=secret)

    def redact(self, tree: Tree, *, secret: bool = False) -> Tree:
        """Put its keyed digest in the place of each secret, so that a comparison still notices a new one."""
        if not secret:
            return self._masker.mask_data(tree, lambda name, value: f"<secret {name} {self.keyed_digest(value)[:16]}>")
        if isinstance(tree, dict) and trees.tag_of(tree) is None:  # Keys stay, since footprints name them.
            return {self._masker.mask(key): self.redact(item, secret=True) for key, item in tree.items()}
        return f"<secret {self.keyed_digest(trees.comparable(tree))[:16]}>"


def is_encrypted(name: str) -> bool:
    """Tell from a stored value's name whether it is encrypted."""
    return name.startswith(_ENCRYPTED)
