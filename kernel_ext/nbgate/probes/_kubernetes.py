"""A probe that reads Kubernetes objects through kubectl, less what the cluster changes by itself."""

from typing import Any

from nbgate.probes._commands import command_json
from nbgate.probes._errors import ProbeError

_NOISY_METADATA = ("resourceVersion", "managedFields", "creationTimestamp", "selfLink")
_NOISY_ANNOTATIONS = ("kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision")


def kubernetes(
    kind: str,
    name: str | None = None,
    *,
    namespace: str | None = None,
    context: str | None = None,
    selector: str | None = None,
    status: bool = False,
    empty_ok: bool = False,
    secrets: bool = False,
    timeout: float = 60,
) -> dict[str, Any]:
    """Return one object, or with no `name` all of the kind, by name.

    Example: `kubernetes("deployment", "api", namespace="shop")`.

    `status` keeps the status and `metadata.generation`, for a check. A misspelt namespace or selector lists nothing,
    so that is an error unless `empty_ok`. Reading a Secret needs `secrets`.
    """
    words = [kind] if name is None else [kind, name]
    if any(not word or word.startswith("-") or {",", "/"} & set(word) for word in words):
        raise ProbeError(f"Give one kind, and one name or none, not {' and '.join(map(repr, words))}.")
    options = {"namespace": namespace, "context": context, "selector": selector}
    flags = [f"--{flag}={value}" for flag, value in options.items() if value is not None]
    answer = command_json(["kubectl", "get", *words, *flags, "--output=json"], timeout=timeout)
    found = answer["items"] if name is None else [answer]
    if not secrets and any(one["kind"] == "Secret" for one in found):
        raise ProbeError("A Secret's values would go into the record. Use %%snapshot --secret, and pass secrets=True.")
    if not found and not empty_ok:
        raise ProbeError(f"`kubectl get {' '.join(words + flags)}` finds nothing. If it may, pass empty_ok=True.")
    if len({one["kind"] for one in found}) > 1:
        raise ProbeError(f"{kind} stands for several kinds, whose names may clash. Read them one by one.")
    by_name = {one["metadata"]["name"]: _without_noise(one, status=status) for one in found}
    return by_name if name is None else by_name[answer["metadata"]["name"]]


def _without_noise(found: dict[str, Any], *, status: bool) -> dict[str, Any]:
    """Return the object without the fields that the cluster changes by itself."""
    metadata = _without(found["metadata"], *_NOISY_METADATA)
    if not status:
        found, metadata = _without(found, "status"), _without(metadata, "generation")
    # The server leaves out an empty map, which would make the first label or annotation a change of shape.
    metadata["annotations"] = _without(metadata.get("annotations", {}), *_NOISY_ANNOTATIONS)
    metadata.setdefault("labels", {})
    return found | {"metadata": metadata}


def _without(mapping: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}
