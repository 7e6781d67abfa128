"""Stored values. One that holds a secret is encrypted, restores exactly, and is shown only masked."""

import hmac
import json
import secrets
from collections.abc import Callable
from functools import cached_property
from typing import Any

from nbgate.core.canonical import digest
from nbgate.core.errors import LedgerError
from nbgate.core.values import trees
from nbgate.core.values.masking import Masker
from nbgate.core.values.secret_parts import passwords_in
from nbgate.core.values.secret_set import SecretSet, Sureness, texts_of
from nbgate.core.values.stretching import stretched
from nbgate.core.values.trees import Tree
from nbgate.ledger.base import Ledger

_ENCRYPTED = "secret1-"  # Starts the name of an AES-256-GCM blob: 12 bytes of nonce, then the ciphertext.
_OTHER_KEY = "A stored value holds a secret, and this runner key does not decrypt it. Use the key of the first run."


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
        return self._put(trees.dump(tree), self._masker.held_in(tree), secret=secret, encrypt=encrypt)

    def put_state(self, tree: Tree, *, secret: bool = False, encrypt: bool = False) -> str:
        """Store a snapshot or a list of items, which a runner with another key may need for a rollback.

        An undeclared secret that is a common word counts here only where it stands as a password. A list of databases
        is not encrypted because the password is `postgres`.
        """
        data, masker = trees.dump(tree), self._masker
        if secret:  # Whoever opens it learns its values anew.
            return self._put(data, masker.declared.held_in(tree), secret=True)
        held = masker.held_in(tree)
        only_common = all(masker.secrets[one].sureness is Sureness.COMMON for one in held)
        if held and only_common and held.isdisjoint([*masker.declared.secrets, *passwords_in(tree)]):
            held = set()
        return self._put(data, held, encrypt=encrypt)

    def _put(self, data: bytes, held: set[str], *, secret: bool = False, encrypt: bool = False) -> str:
        if not (held or secret or encrypt):
            return self.put(data)
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        about: dict[str, Any] = {"secret": secret, "holds": {}}
        for value in sorted(held):
            owner, sureness = self._masker.secrets[value]
            group = "guessed" if sureness is Sureness.GUESSED else "found"
            about.setdefault("holds" if value in self._masker.declared.secrets else group, {})[value] = owner
        plain = json.dumps(about).encode() + b"\n" + data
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
                _OTHER_KEY,
                "give this command in the home that ran the change, or set NBGATE_RUNNER_KEY to that home's runner_key",
            ) from None
        head, _, stored = plain.partition(b"\n")
        about = json.loads(head)
        for value, owner in about["holds"].items():  # It may have been rotated since, and is still a secret.
            self._masker.declare(owner, value)
        for group in ("found", "guessed"):
            for value, owner in about.get(group, {}).items():
                self._masker.add_in_bulk(owner, value, guessed=group == "guessed")
        return trees.load(stored), about["secret"]

    def exact(self, name: str) -> Tree:
        """Return a stored value as it was, secrets included."""
        return self._open(name)[0]

    def shown(self, name: str) -> Tree:
        """Return a stored value with its secrets redacted. One under another runner's key is one secret."""
        try:
            tree, secret = self._open(name)
        except LedgerError as error:
            if error.reason != _OTHER_KEY:
                raise
            return f"<secret {name[-16:]}>"
        return self.redact(tree, secret=secret)

    def redact(self, tree: Tree, *, secret: bool = False) -> Tree:
        """Put its keyed digest in the place of each secret, so that a comparison still notices a new one."""
        return self._redacted(tree, self._masker, secret)

    def for_digest(self, tree: Tree, *, secret: bool = False) -> Tree:
        """Do the same for the contract's secrets alone. Another job may know others, and needs the same digest."""
        return self._redacted(tree, self._masker.declared, secret)

    def unguessable(self, found: str, source: Tree) -> str:
        """Return a digest as it may be stored: stretched, if what it was made from still holds a secret."""
        held = self._masker.held_in(source)
        if held and all(self._masker.secrets[one].sureness is Sureness.COMMON for one in held):
            held &= {*texts_of(source), *passwords_in(source)}  # The item `postgres-1` holds no password.
        return stretched(found) if held else found

    def _redacted(self, tree: Tree, known: SecretSet, secret: bool) -> Tree:
        if not secret:
            return known.mask_data(tree, self._marker)
        if isinstance(tree, dict) and trees.tag_of(tree) is None:  # Keys stay, since footprints name them.
            return {known.mask_name(key, self._marker): self._redacted(v, known, True) for key, v in tree.items()}
        return f"<secret {self.keyed_digest(trees.comparable(tree))[:16]}>"

    def _marker(self, name: str, value: str) -> str:
        return f"<secret {name} {self.keyed_digest(value)[:16]}>"


def is_encrypted(name: str) -> bool:
    """Tell from a stored value's name whether it is encrypted."""
    return name.startswith(_ENCRYPTED)
