"""Listing, reading and writing objects, on moto and Azurite."""

import os
import time
from urllib.request import Request, urlopen

import pytest

from quality_pipeline.buckets.clients import Changed, Refused, storage_options
from quality_pipeline.buckets.listings import listing, shared_listings
from quality_pipeline.buckets.objects import CHUNK_BYTES, CONDITIONAL_BYTES, head, metadata, upload
from quality_pipeline.buckets.urls import BucketError, BucketUrl, scheme_of
from quality_pipeline_tests.servers.flaky import flaky

slow = pytest.mark.slow


def keys(files):
    return [file.url.key for file in files]


@pytest.mark.parametrize("place", ["orders.csv", "C://data/a.csv", "a/b://c", "12:00.csv"])
def test_a_path_has_no_scheme(place):
    assert scheme_of(place) is None


@pytest.mark.parametrize(
    "url", ["gs://lake/hunter2", "s3://id:hunter2@lake/a", "az://lake/a.csv?sv=1&sig=hunter2", "s3:/hunter2/a", "s3://"]
)
def test_a_wrong_url_is_refused_without_being_quoted(url):
    with pytest.raises(BucketError, match="://bucket/key") as raised:
        BucketUrl.parse(url)
    assert "hunter2" not in str(raised.value)


@slow
def test_a_listing_has_each_objects_version_and_is_shared_on_request(bucket):
    names = ["in/a b%41+é#[1].csv", "in/deep/b.csv", "inbox/c.csv"]
    for name in names:
        bucket.put(name, name.encode())
    root = BucketUrl.parse(bucket.url)
    assert keys(listing(root / "in", deep=False)) == names[:1]
    files = listing(root / "in")
    assert keys(files) == names[:2] and files == [head(file.url) for file in files]
    assert files[0].open().read() == names[0].encode()
    with shared_listings():
        assert keys(listing(root)) == names
        bucket.put("in/deep/new.csv", b"")
        assert keys(listing(root / "in", "de")) == names[1:2]
    assert len(listing(root / "in/deep")) == 2 and head(root / "in") is None


@slow
def test_only_the_listed_version_is_read(bucket):
    content = os.urandom(CHUNK_BYTES + 5)
    bucket.put("a.bin", content)
    (file,) = listing(BucketUrl.parse(bucket.url))
    assert file.open().read() == content
    for change in (lambda: bucket.put("a.bin", content[::-1]), lambda: bucket.delete("a.bin")):
        change()
        with pytest.raises(Changed, match="a.bin changed while it was being read"):
            file.open()


@slow
@pytest.mark.parametrize("size", [3, CONDITIONAL_BYTES + 1])
def test_an_upload_replaces_only_what_it_was_told_of(bucket, tmp_path, size):
    url, path = BucketUrl.parse(f"{bucket.url}/out.bin"), tmp_path / "out.bin"
    path.write_bytes(b"x" * size)
    first = upload(path, url, None, {"digest": "1"})
    assert first == head(url) and metadata(first)["digest"] == "1"
    bucket.put("out.bin", b"theirs")
    for stale in (None, first):
        with pytest.raises(Changed):
            upload(path, url, stale, {})
    assert bucket.get("out.bin") == b"theirs"
    assert upload(path, url, head(url), {}).size == size


@slow
def test_a_bucket_that_is_not_there_is_named(bucket):
    with pytest.raises(BucketError, match="-not does not exist"):
        listing(BucketUrl.parse(f"{bucket.url}-not/in"))


@slow
@pytest.mark.parametrize("url", ["s3://lake/in", "az://lake/in"])
def test_an_unreachable_bucket_is_told_in_seconds(url):
    start = time.monotonic()
    with pytest.raises(BucketError, match=r"^Cannot reach \w+://lake. Check the network and \w+\.$"):
        listing(BucketUrl.parse(url))
    assert time.monotonic() - start < 15


@slow
def test_throttling_and_broken_connections_are_retried(s3, monkeypatch):
    s3.put("a.bin", content := os.urandom(100_000))
    with flaky(s3.server.endpoint, faults := [503, "drop", None, 429, "cut"]) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        (file,) = listing(BucketUrl.parse(s3.url))
        assert file.open().read() == content and not faults
        faults += [503] * 6
        with pytest.raises(BucketError, match=r"failed a request .* \(503\). Try again later"):
            file.open()


@slow
def test_a_key_that_s3_refuses_is_not_shown(s3):
    def check_keys_after(requests):
        urlopen(Request(f"{s3.server.endpoint}/moto-api/reset-auth", requests, {"Content-Type": "text/plain"})).close()

    check_keys_after(b"0")
    try:
        with pytest.raises(Refused, match=r"was refused \(InvalidAccessKeyId\)") as raised:
            listing(BucketUrl.parse(s3.url))
    finally:
        check_keys_after(b"inf")
    assert "dummy" not in str(raised.value)


@slow
@pytest.mark.parametrize("variable", ["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_SAS_TOKEN"])
def test_a_refused_key_is_not_shown(azure, monkeypatch, variable):
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    monkeypatch.setenv(variable, "sv=2022-11-02&sp=rl&sig=hunter22" if "SAS" in variable else "hunter22")
    for ask in (listing, head):
        with pytest.raises(Refused, match="was refused") as raised:
            ask(BucketUrl.parse(f"{azure.url}/in"))
        assert "hunter22" not in str(raised.value)


@pytest.mark.parametrize("url", ["s3://lake", "az://lake"])
def test_missing_credentials_are_named(url, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AZURE_STORAGE_ACCOUNT_KEY"):
        monkeypatch.delenv(name)
    with pytest.raises(BucketError, match="There are no credentials. Set A"):
        listing(BucketUrl.parse(url))


@slow
def test_a_profile_and_a_connection_string_sign_in(s3, azure, monkeypatch, tmp_path):
    (tmp_path / "keys").write_text("[team]\naws_access_key_id = dummy-team\naws_secret_access_key = dummy\n")
    account = f"AccountName={os.environ['AZURE_STORAGE_ACCOUNT_NAME']};BlobEndpoint={azure.server.endpoint}"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", f"{account};AccountKey={azure.sdk.credential.account_key}")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_PROFILE", "team")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AZURE_STORAGE_ACCOUNT_KEY"):
        monkeypatch.delenv(name)
    for bucket in (s3, azure):
        bucket.put("a.csv", b"id\n")
        assert keys(listing(BucketUrl.parse(bucket.url))) == ["a.csv"]
    assert storage_options(BucketUrl.parse(s3.url))["access_key_id"] == "dummy-team"
