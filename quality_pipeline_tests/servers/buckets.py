"""`s3`, `azure` and `bucket`: a new, empty bucket on moto or Azurite, with the environment set to reach it."""

import base64
import importlib.util
import os
import re
import secrets
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pytest

from quality_pipeline_tests.servers.postgres import missing
from quality_pipeline_tests.servers.process import free_port, serving

AZURITE = Path(__file__).parents[2] / ".azurite" / "node_modules" / ".bin"
ACCOUNT, ACCOUNT_KEY = "testing", base64.b64encode(b"a key that opens nothing real").decode()


@dataclass
class Server:
    endpoint: str
    log: Path


@dataclass
class Bucket:
    """`url` is `s3://name` or `az://name`. Tests read and write through `sdk`, the provider's own client."""

    url: str
    name: str
    server: Server
    sdk: object

    def requests(self):
        """The method and target of each request so far, such as ("GET", "/orders.csv"). A listing's has no key."""
        found = re.findall(rf"([A-Z]+) (?:/{ACCOUNT})?/{self.name}(\S*) HTTP", self.server.log.read_text())
        return [(method, unquote(target)) for method, target in found]

    def downloads(self):
        return [target[1:] for method, target in self.requests() if method == "GET" and re.match(r"/[^?]", target)]

    def listings(self):
        return [target for method, target in self.requests() if method == "GET" and re.match(r"/?\?", target)]

    def put_folder(self, folder, prefix):
        for file in (path for path in folder.rglob("*") if path.is_file()):
            self.put(f"{prefix}/{file.relative_to(folder).as_posix()}", file.read_bytes())


class S3Bucket(Bucket):
    def put(self, key, content):
        self.sdk.put_object(Bucket=self.name, Key=key, Body=content)

    def get(self, key):
        return self.sdk.get_object(Bucket=self.name, Key=key)["Body"].read()

    def delete(self, key):
        self.sdk.delete_object(Bucket=self.name, Key=key)

    def keys(self):
        pages = self.sdk.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return [entry["Key"] for page in pages for entry in page.get("Contents", ())]


class AzureContainer(Bucket):
    def put(self, key, content):
        self.sdk.upload_blob(key, content, overwrite=True)

    def get(self, key):
        return self.sdk.download_blob(key).readall()

    def delete(self, key):
        self.sdk.delete_blob(key)

    def keys(self):
        return list(self.sdk.list_blob_names())


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    if not importlib.util.find_spec("moto"):
        missing("moto is not installed")
    port, log = free_port(), tmp_path_factory.mktemp("moto") / "log"
    with serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], port, log):
        yield Server(f"http://127.0.0.1:{port}", log)


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    program = shutil.which("azurite-blob", path=AZURITE) or shutil.which("azurite-blob")
    if not program:
        missing("Azurite is not installed: run `make .azurite`")
    port, folder = free_port(), tmp_path_factory.mktemp("azurite")
    command = [program, "--blobHost", "127.0.0.1", "--blobPort", str(port), "--inMemoryPersistence"]
    command += ["--disableTelemetry", "--skipApiVersionCheck"]
    environment = os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}"}
    with serving(command, port, folder / "log", cwd=folder, env=environment):
        yield Server(f"http://127.0.0.1:{port}/{ACCOUNT}", folder / "log")


@pytest.fixture
def s3(moto, monkeypatch):
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", moto.endpoint)
    name, sdk = f"test-{secrets.token_hex(6)}", boto3.client("s3", endpoint_url=moto.endpoint)
    sdk.create_bucket(Bucket=name)
    return S3Bucket(f"s3://{name}", name, moto, sdk)


@pytest.fixture
def azure(azurite, monkeypatch):
    from azure.storage.blob import ContainerClient

    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", azurite.endpoint)
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", ACCOUNT)
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", ACCOUNT_KEY)
    name = f"test-{secrets.token_hex(6)}"
    with ContainerClient(azurite.endpoint, name, {"account_name": ACCOUNT, "account_key": ACCOUNT_KEY}) as sdk:
        sdk.create_container()
        yield AzureContainer(f"az://{name}", name, azurite, sdk)


@pytest.fixture(params=["s3", "azure"])
def bucket(request):
    return request.getfixturevalue(request.param)
