"""A bucket's client, set up from the provider's usual environment variables, and its failures in plain words."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache
from typing import Any

from quality_pipeline.buckets.urls import BucketError, BucketUrl
from quality_pipeline.errors import QualityPipelineError, import_extra

# The library retries throttling, server errors and broken connections. Its own limit is three minutes.
_RETRIES = {
    "max_retries": 5,
    "retry_timeout": timedelta(seconds=15),
    "backoff": {"init_backoff": timedelta(milliseconds=200), "max_backoff": timedelta(seconds=2), "base": 2},
}
_TIMEOUTS = {"connect_timeout": "5s", "read_timeout": "20s", "timeout": "600s"}
_ENDPOINTS = {
    "s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "az": ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
}
_CONNECTION_STRING = {
    "accountname": "account_name",
    "accountkey": "account_key",
    "blobendpoint": "endpoint",
    "sharedaccesssignature": "sas_key",
}
_AZURE_SIGN_IN = re.compile(
    r"AZURE_(STORAGE_)?((ACCOUNT|ACCESS|MASTER|SAS)_KEY|(SAS_)?TOKEN|CLIENT_ID|CREDENTIAL_TYPE|USE_AZURE_CLI"
    r"|USE_EMULATOR|SKIP_SIGNATURE)"
)
_KEYS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "az": "AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
}


class Refused(BucketError):
    """The service did not take the credentials, or they do not allow the request."""


class Changed(BucketError):
    """A conditional request failed, as the object is not the one that it was."""


def client(url: BucketUrl) -> Any:
    """The obstore store of the whole bucket. Use it within `reaching`."""
    settings = sorted((name, value) for name, value in os.environ.items() if name.startswith(("AWS_", "AZURE_")))
    return _client(url.at(""), os.getpid(), tuple(settings))


def storage_options(url: BucketUrl) -> dict[str, str]:
    """What deltalake needs beside the environment to reach the bucket as `client` does. It holds keys."""
    with reaching(url):
        store = client(url)
        options = {name: value for name, value in store.config.items() if name not in ("bucket", "container_name")}
        if store.credential_provider:
            keys = store.credential_provider()
            options |= {name: keys[name] for name in ("access_key_id", "secret_access_key", "token") if keys[name]}
    return options | {"allow_http": str(store.client_options["allow_http"]).lower()}


@lru_cache(maxsize=16)
def _client(bucket: BucketUrl, process: int, settings: tuple[tuple[str, str], ...]) -> Any:
    try:
        stores = import_extra("obstore.store", "cloud")
        variables = {name: value for name, value in settings if value}
        config = _s3(bucket, variables) if bucket.scheme == "s3" else _azure(bucket, variables)
    except QualityPipelineError as error:
        raise BucketError(f"Cannot use {bucket}. {error}") from None
    endpoint = config.get("endpoint") or next(filter(None, map(variables.get, _ENDPOINTS[bucket.scheme])), "")
    options = _TIMEOUTS | {"allow_http": endpoint.startswith("http://") or "AZURE_STORAGE_USE_EMULATOR" in variables}
    kind = stores.S3Store if bucket.scheme == "s3" else stores.AzureStore
    return kind(bucket.bucket, client_options=options, retry_config=_RETRIES, **config)


def _s3(bucket: BucketUrl, variables: Mapping[str, str]) -> dict[str, Any]:
    """Without keys in the environment, boto3 finds them. Unlike obstore, it knows profiles and when not to ask EC2."""
    if "AWS_ACCESS_KEY_ID" in variables or variables.get("AWS_SKIP_SIGNATURE", "").lower() == "true":
        return {}
    session = import_extra("boto3", "cloud").Session(region_name=variables.get("AWS_REGION"))
    if not session.get_credentials():
        raise BucketError(f"There are no credentials. Set {_KEYS['s3']}; for a public bucket, AWS_SKIP_SIGNATURE=true.")
    provider = import_extra("obstore.auth.boto3", "cloud").Boto3CredentialProvider
    return {"credential_provider": provider(session, ttl=timedelta(minutes=10))}


def _azure(bucket: BucketUrl, variables: Mapping[str, str]) -> dict[str, Any]:
    """A managed identity is used only when asked for, as seeking one elsewhere takes minutes."""
    pairs = (part.partition("=") for part in variables.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";"))
    given = {name.strip().lower(): value for name, _, value in pairs}
    config = {option: given[name] for name, option in _CONNECTION_STRING.items() if name in given}
    if "account_name" in config and "endpointsuffix" in given:
        config.setdefault("endpoint", f"https://{config['account_name']}.blob.{given['endpointsuffix']}")
    if account := variables.get("AZURE_STORAGE_ACCOUNT"):
        config.setdefault("account_name", account)
    if key := variables.get("AZURE_STORAGE_KEY"):
        config.setdefault("account_key", key)
    if not config.keys() & {"account_key", "sas_key"} and not any(map(_AZURE_SIGN_IN.fullmatch, variables)):
        raise BucketError(
            f"There are no credentials. Set {_KEYS['az']}; for a managed identity, "
            "AZURE_CREDENTIAL_TYPE=managed_identity."
        )
    return config


@contextmanager
def reaching(url: BucketUrl) -> Iterator[None]:
    """Give a client's failure as one line. The library's own text is never shown, as it quotes keys and signed URLs.

    An object that is not there stays a FileNotFoundError.
    """
    try:
        yield
    except QualityPipelineError:
        raise
    except Exception as error:
        if isinstance(error, FileNotFoundError) and not re.search("NoSuchBucket|ContainerNotFound", str(error)):
            raise FileNotFoundError(2, "No such object", str(url)) from None
        if isinstance(error, OSError) and error.errno:  # of this machine's disk
            raise
        raise _explained(url, type(error).__name__, str(error)) from None


def _explained(url: BucketUrl, kind: str, text: str) -> BucketError:
    status = found[1] if (found := re.search(r"status code: (\d{3})", text)) else ""
    code = found[1] if (found := re.search(r"<Code>(\w+)</Code>", text)) else status
    bucket, said = url.at(""), f" ({code})" if code else ""
    if kind in ("PreconditionError", "AlreadyExistsError"):
        return Changed(f"{url} was changed by someone else just now. Try again.")
    if code in ("NoSuchBucket", "ContainerNotFound"):
        return BucketError(f"{bucket} does not exist. Check its name, the account and the endpoint.")
    if status in ("401", "403") or kind in ("PermissionDeniedError", "UnauthenticatedError"):
        return Refused(f"Access to {url} was refused{said}. Check {_KEYS[url.scheme]}, and what they allow.")
    if "redirect" in text.lower() or code == "AuthorizationHeaderMalformed":
        return BucketError(f"{bucket} is in another region. Set AWS_REGION to the bucket's.")
    if status:
        return BucketError(f"The service failed a request for {url}{said}. Try again later.")
    if re.search("error (sending|performing)|timed out|HTTP error", text, re.IGNORECASE):
        return BucketError(f"Cannot reach {bucket}. Check the network and {_ENDPOINTS[url.scheme][-2]}.")
    if re.search("empty path segment|illegal character", text, re.IGNORECASE):
        return BucketError(f"{url} holds a key with `//`, `..` or a control character. Rename that object.")
    return BucketError(f"Cannot use {bucket} ({kind}). Check {_KEYS[url.scheme]}.")
