"""botocore, and so boto3. It is judged by operation, since most of AWS's reads are POST requests."""

import sys
from collections.abc import Callable
from typing import Any

from nbgate.core.tiers import aws
from nbgate.execution.drivers.hooks import wrap
from nbgate.execution.drivers.judging import Judge, called_from, read_only_guard

_FETCH_CREDENTIALS = ("botocore.credentials", "botocore.tokens")


def hook(module: Any, judge: Judge) -> None:
    """Judge each operation of each client, also those that a resource, a paginator or a transfer makes."""
    method_name = sys.modules["botocore"].xform_name

    def call(make: Callable[..., Any], client: Any, operation_name: str, api_params: dict[str, Any]) -> Any:
        if read_only_guard() and not called_from(*_FETCH_CREDENTIALS):
            service, method = client.meta.service_model, method_name(operation_name)
            is_get = service.operation_model(operation_name).http.get("method") in ("GET", "HEAD")
            if not aws.only_reads(method, api_params, is_get=is_get):
                judge.change(f"{service.service_name}.{method}", f"{method} is not one of AWS's reading calls")
        return make(client, operation_name, api_params)

    wrap(module.BaseClient, "_make_api_call", call)
