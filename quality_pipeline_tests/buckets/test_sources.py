"""Files in a bucket as sources, and as the input of `check`, `profile`, `init` and `diff`."""

import gzip
import io
import json
import subprocess
import sys
import tempfile
from decimal import Decimal

import pandas as pd
import pytest
from click.testing import CliRunner

import quality_pipeline as qp
from quality_pipeline.buckets.clients import client
from quality_pipeline.buckets.urls import BucketUrl
from quality_pipeline.cli.main import main
from quality_pipeline.sources.files import find_files
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.gate.test_online_retail import COLUMNS, DAILY, TOTAL, counts
from quality_pipeline_tests.orchestration.daemon import SALES, day

slow = pytest.mark.slow
RULES = "\ncolumns: {id: {type: integer, min: 0}}\n"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def written(ending, ids):
    frame, content = pd.DataFrame({"id": ids}), io.BytesIO()
    if ending == "csv.gz":
        return gzip.compress(written("csv", ids))
    if ending == "jsonl":
        return frame.to_json(orient="records", lines=True).encode()
    {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[ending](content, index=False)
    return content.getvalue()


@pytest.mark.parametrize("url", ["gs://lake/a.csv", "https://me:hunter2@example.invalid/a.csv", "file:///a.csv"])
def test_an_unknown_scheme_is_refused_everywhere(folder, url, monkeypatch):
    folder.write({"a.yml": f"source: {url}", "_rules.yml": RULES, "a.csv": "id\n-1\n"})
    monkeypatch.chdir(folder.path)
    runs = [
        folder.cli("build"),
        run("check", url, "--contract", "_rules.yml"),
        run("check", "a.csv", "--contract", "_rules.yml", "--failed-rows", url),
        run("profile", url),
        run("init", "new", "--from", url),
        run("diff", url, "a.csv"),
        run("init", url),
        folder.cli("report", "--output", url),
        folder.cli("build", "--store", f"parquet:///{url}"),
    ]
    assert [(each.exit_code, "hunter2" in each.output) for each in runs] == [(2, False)] * len(runs)
    assert sorted(path.name for path in folder.path.iterdir()) == ["_rules.yml", "a.csv", "a.yml"]


def test_the_missing_extra_is_named(tmp_path):
    code = "import sys; sys.modules['obstore'] = None; from quality_pipeline.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "profile", "s3://lake/a.csv"], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.endswith("pip install '.[cloud]'\n") and done.stderr.count("\n") == 1


@slow
def test_a_pattern_finds_in_a_bucket_what_it_finds_in_a_folder(bucket, tmp_path):
    names = ["a.csv", "b [1].csv", ".a.csv", "_SUCCESS", "README.md", "r=eu/a.csv", "r=eu/x/c.csv", "_tmp/d.csv"]
    Folder(tmp_path).write(dict.fromkeys([f"in/{name}" for name in names] + ["inbox/e.csv"], "id\n"))
    bucket.put_folder(tmp_path, "top")
    bucket.put("top/in/empty/", b"")
    patterns = "in in/ in/* in/*.csv in/** in/**/*.csv in*/?.csv in/*/a.csv in/.*.csv in/_tmp in/[ab]*.csv no no/*.csv"
    for pattern in [*patterns.split(), "in/b [1].csv", "in/a.csv"]:
        here = [file.relative_to(tmp_path).as_posix() for file in find_files(pattern, tmp_path)]
        assert [file.url.key.removeprefix("top/") for file in find_files(f"{bucket.url}/top/{pattern}")] == here


@slow
@pytest.mark.parametrize("ending", ["csv", "csv.gz", "jsonl", "parquet", "xlsx"])
def test_every_format_gets_the_verdict_of_a_local_folder(bucket, tmp_path, ending):
    for region, ids in {"eu": [1, -2], "us": [-3]}.items():
        (tmp_path / f"region={region}").mkdir()
        (tmp_path / f"region={region}" / f"a.{ending}").write_bytes(written(ending, ids))
    bucket.put_folder(tmp_path, "in")
    contract = qp.Contract(columns={"id": {"type": "integer", "min": 0}, "region": {"allowed": ["eu"]}})
    there, here = (qp.validate(place, contract) for place in (f"{bucket.url}/in", tmp_path))
    assert not there.ok and len(bucket.downloads()) == 2
    assert [(c.name, c.failed_rows, c.sample) for c in there.checks] == [
        (c.name, c.failed_rows, c.sample) for c in here.checks
    ]


@slow
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_only_a_change_is_downloaded(bucket, folder, ending):
    folder.write({"a.yml": f"source: {bucket.url}/in/*.{ending}{RULES}"})
    steps = [
        (lambda: bucket.put(f"in/1.{ending}", written(ending, [1])), "published", [1]),
        (lambda: bucket.put(f"in/1.{ending}", written(ending, [2])), "published", [2]),
        (lambda: bucket.put("in/other.txt", b"3"), "unchanged", [2]),
        (lambda: bucket.put(f"in/2.{ending}", written(ending, [-1])), "rejected", [2]),
    ]
    for change, outcome, ids in steps:
        change()
        before = bucket.downloads()
        assert folder.outcomes() == {"a": outcome} and [id for (id,) in folder.rows("a")] == ids
        assert (bucket.downloads() == before) == (outcome == "unchanged")
    records = "".join(file.read_text() for file in folder.store.folder.rglob("*.json"))
    assert bucket.url in records and "dummy" not in records


@slow
@pytest.mark.parametrize("source", ["in/a.csv", "in/*.csv"])
def test_append_loads_each_content_once_whatever_its_etag(bucket, folder, source):
    folder.write({"a.yml": f"source: {bucket.url}/{source}\nwrite: append{RULES}"})
    steps = [("a", [1], [1]), ("a", [1], [1]), ("copy", [1], [1]), ("a", [1, 2], [1, 2])]
    for name, ids, published in [*steps, ("b" if "*" in source else "a", [3], [1, 2, 3])]:
        bucket.put(f"in/{name}.csv", written("csv", ids))
        before = len(bucket.downloads())
        assert folder.build()["a"].ok and [id for (id,) in folder.rows("a")] == published
        assert len(downloads := bucket.downloads()) <= before + 1
        assert folder.outcomes() == {"a": "unchanged"} and bucket.downloads() == downloads


@slow
def test_every_store_takes_an_object_and_leaves_no_download_behind(s3, on_store, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    s3.put("a.parquet", written("parquet", [1, 2]))
    assert on_store.write({"a.yml": f"source: {s3.url}/a.parquet{RULES}"}).outcomes() == {"a": "published"}
    assert not list(scratch.glob("quality-pipeline-*/*")) and on_store.rows("a") == [(1,), (2,)]


@slow
def test_a_fault_names_the_object(s3):
    s3.put("a.csv", b"id,n\n1,2\n1,2,3\n4,5\n")
    with pytest.raises(qp.QualityPipelineError, match=f"^{s3.url}/a.csv, line 3"):
        qp.validate(f"{s3.url}/a.csv", qp.Contract())


@slow
def test_an_object_that_changes_during_the_build_is_not_published(s3, folder):
    check = f"""
        import boto3

        @qp.check("a")
        def meanwhile(a):
            boto3.client("s3").put_object(Bucket="{s3.name}", Key="a.csv", Body=b"id\\n2\\n")
            return True
    """
    s3.put("a.csv", b"id\n1\n")
    result = folder.write({"a.yml": f"source: {s3.url}/a.csv{RULES}", "assets.py": check}).build()["a"]
    assert "a.csv changed while it was being read" in result.error and folder.store.tables() == []
    assert folder.outcomes() == {"a": "published"} and folder.rows("a") == [(2,)]


@slow
def test_an_unreachable_bucket_stops_the_build_with_one_line(folder):
    done = folder.write({"sales.yml": SALES.replace("source: ", "source: s3://lake/")}).cli("build")
    assert done.exit_code == 2
    assert done.output.splitlines()[1:] == ["Error: Cannot reach s3://lake. Check the network and AWS_ENDPOINT_URL."]
    assert not folder.store.exists()


@slow
def test_a_delta_table_is_read_by_its_log(bucket, folder, tmp_path):
    from deltalake import write_deltalake

    for ids, regions in ([1], ["eu"]), ([2, 3], ["eu", "u s"]):
        frame = pd.DataFrame({"id": ids, "region": regions})
        write_deltalake(tmp_path / "delta", frame, mode="overwrite", partition_by="region")
    bucket.put_folder(tmp_path / "delta", "my lake/t")
    folder.write({"a.yml": f"source: {bucket.url}/my lake/t", "b.yml": f"source: {bucket.url}/my lake/t/region=eu"})
    assert folder.outcomes() == {"a": "published", "b": "published"}
    assert (folder.rows("a"), folder.rows("b")) == ([(2, "eu"), (3, "u s")], [(2, "eu")])


@slow
def test_the_commands_take_a_url(bucket, tmp_path):
    for key in ("orders_1.csv", "orders_2.csv", "events/region=eu/part-0.parquet", "people.xlsx"):
        bucket.put(f"in/{key}", written(key.rpartition(".")[2], [len(bucket.keys()), 7]))
    first, second = (f"{bucket.url}/in/orders_{number}.csv" for number in (1, 2))
    assert run("init", tmp_path, "--from", f"{bucket.url}/in").exit_code == 0
    assert f"{bucket.url}/in/orders_[0-9]*.csv" in (tmp_path / "orders.yml").read_text()
    built = {name: result.rows for name, result in Folder(tmp_path).build().items()}
    assert built == {"orders": 4, "events": 2, "people": 2}
    assert run("check", first, second, "--contract", tmp_path / "orders.yml").exit_code == 0
    assert json.loads(run("profile", f"{bucket.url}/in/*.csv", "--format", "json").stdout)["rows"] == 4
    (diff,) = json.loads(run("diff", first, second, "--key", "id", "--format", "json").stdout)["tables"]
    assert (diff["added"], diff["removed"]) == (1, 1)


@slow
def test_the_sensor_tells_arrivals_from_listings(s3, automated):
    folder, daemon = automated({"sales.yml": SALES.replace("source: ", f"source: {s3.url}/")})
    assert daemon.settle() == []
    for amount, is_new in [(5, True), (5, False), (-1, True), (-1, False), (6, True)]:
        s3.put(*next(iter(day("2024-01-01", amount).items())))
        before = s3.downloads()
        requests = daemon.sense()
        assert bool(requests) == is_new and s3.downloads() == before
        daemon.build(requests)
        assert daemon.settle() == []
    assert [row[-1] for row in folder.rows("sales")] == [6]


@slow
def test_2500_objects_in_one_prefix_are_all_seen(s3, folder):
    quick = client(BucketUrl.parse(s3.url))
    for id in range(2500):
        quick.put(f"in/{id}.csv", f"id\n{id}\n".encode())
    assert folder.write({"a.yml": f"source: {s3.url}/in/*.csv{RULES}"}).outcomes() == {"a": "published"}
    assert folder.rows("a") == [(id,) for id in range(2500)]
    before = len(s3.requests())
    assert folder.outcomes() == {"a": "unchanged"} and len(s3.requests()) - before == 3
    assert len(s3.downloads()) == 2500


@slow
def test_the_retail_year_as_daily_partitions(s3, folder, shared_data):
    s3.put_folder(shared_data / "online-retail", "retail")
    contract = f"source: {s3.url}/retail/{{partition}}.csv{DAILY}{COLUMNS}max_quarantined: 100%"
    code, tables = folder.write({"sales.yml": contract, "total.sql": TOTAL}).json("build")
    assert (code, counts(tables)) == (0, (541_909, 11_805))
    assert folder.rows("total") == [(530_104, Decimal("10666684.544"))]
    assert len(s3.downloads()) == len(set(s3.downloads())) and len(s3.listings()) < 10
    downloads, before = s3.downloads(), len(s3.requests())
    assert {table["outcome"] for table in folder.json("build")[1]} == {"unchanged"}
    assert s3.downloads() == downloads and len(s3.requests()) - before < 15
