"""Which functions are known to be pure, and what is named of those that are not."""

import textwrap
from importlib.metadata import version

import pytest

import quality_pipeline as qp
from quality_pipeline.errors import ProjectError
from quality_pipeline.project.graph import load_project

HEADER = """
import configparser, datetime as dt, decimal, functools, hashlib, itertools, json, logging, math, operator, os, random
import re, time, uuid
from dataclasses import dataclass
from datetime import date
from os import environ
from pathlib import Path
from time import time as seconds

import dagster as dg
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import quality_pipeline as qp

from . import helpers, settings
from .helpers import SEEN, Scaler, doubled, rate_from_file

logging.basicConfig()
log = logging.getLogger(__name__)
HERE = Path(__file__).parent
LIMIT = 3
NAMES = {"a": "b"}
WORD = re.compile("[a-z]+")
WHEN = "today"
FROM_FILE = json.loads((HERE / "rates.json").read_text())
FILLED = {}
FILLED.update(json.loads((HERE / "rates.json").read_text()))
LOADED = {}
STATE = []
MODE = 1
if os.getenv("MODE"):
    MODE = 2

def fill(rates):
    rates["home"] = os.getenv("HOME")

def start():
    fill(LOADED)

start()
PASSED = {}
_ = fill(PASSED)

def remember(value):
    SEEN.add(value)
    helpers.COUNTS[value] = 1
    STATE.append(value)

class Bounds(dg.Config):
    most: int = 3

    def twice(self):
        return self.most * 2

class Dated(dg.Config):
    def cutoff(self):
        return date.today()

@dataclass
class Point:
    x: int

if __name__ == "__main__":
    NAMES.update(pd.read_csv("names.csv"))
"""
HELPERS = """
import numpy as np
from os import getenv as setting

FACTOR = 2
SEEN, COUNTS = set(), {}

def doubled(frame):
    return frame * FACTOR

def rate_from_file():
    return np.loadtxt("rate.txt")

class Scaler:
    def scaled(self, frame):
        return doubled(frame)
"""
PURE = [
    "return o.drop_duplicates('id').assign(v=lambda f: f.amount.clip(lower=0).fillna(0)).reset_index(drop=True)",
    "return o.groupby('a', as_index=False).agg(n=('id', 'nunique')).merge(o, how='left').sort_values('n')",
    "return o[o.name.str.strip().str.contains(WORD) & o.at.dt.year.between(1, LIMIT)].rename(columns=NAMES)",
    "o['today'] = pd.to_datetime(o['day']) + pd.Timedelta(days=1) + pd.offsets.MonthEnd(); return o",
    "return o[o.at > pd.Timestamp('2024-01-01 10:00', tz='UTC')].between_time('10:00', '11:00')",
    "return pd.concat([o, o]).pivot_table(index='a').rolling(3).mean().pipe(doubled).groupby('a').nth(0)",
    "least = 3; return o.query('a > @least and `b c`.isna()').eval('d = a * 2').query(f'a < {least}')",
    "return o.assign(v=np.where(o.a > np.pi, np.linalg.norm(o.b), np.nan), w=np.add.reduce(o.c))",
    "import polars as pl; return o.with_columns(pl.when(pl.col('a') > 1).then(1).otherwise(0).alias('b'))",
    "return o.filter(pc.greater(o['a'], pa.scalar(1))).group_by('a').aggregate([('b', 'sum')])",
    "return [math.floor(x) for x in itertools.chain(o.a, sorted(o.b, key=operator.itemgetter(0)))]",
    "return decimal.Decimal('1.5').quantize(1, decimal.ROUND_HALF_UP), hashlib.md5(b'a').hexdigest()",
    "return date(2024, 1, 1) + dt.timedelta(1), dt.datetime.fromtimestamp(0, dt.timezone.utc).astimezone(dt.UTC)",
    "return functools.reduce(lambda time, random: time + random, o.a), [os.real for os in o.b]",
    "log.info('rows: %d', len(o)); print(o); return o",
    "return helpers.doubled(Scaler().scaled(o)) * helpers.FACTOR + Point(1).x",
    "try:\n    return json.loads(o.a)\nexcept ValueError as error:\n    raise KeyError(str(error)) from None",
    ("o, config: Bounds", "return o.head(config.twice())"),
    ("o, context", "context.log.info('x'); return o[o.day == context.partition_time_window.start.date()]"),
    ("o: qp.Table", "return o.where('a > 1').sql('select count(*) from o'), o.read(), qp.nulls_in_columns(o, 'a')"),
]
IMPURE = {
    "return np.loadtxt('rate.txt')": "it calls np.loadtxt, which is not known to be pure",
    "return environ['RATE']": "it uses environ,",
    "return os.environ.get('RATE')": "os.environ.get",
    "return configparser.ConfigParser()": "configparser.ConfigParser",
    "return pd.concat(map(pd.read_csv, ['a.csv']))": "pd.read_csv",
    "return time.strftime('%H')": "time.strftime",
    "return seconds()": "seconds",
    "return date.today()": "date.today",
    "kind = pd.Timestamp; return kind.now()": ".now()",
    "return dt.datetime.fromtimestamp(0)": "fromtimestamp",
    "return pd.Timestamp('now')": "'now'",
    "return pd.Timestamp('10:30')": "10:30",
    "return o[o.day < WHEN]": "'today'",
    "return o.sample(3)": ".sample()",
    "draw = o.sample; return draw()": ".sample()",
    "return o.apply('sample')": "sample",
    "return o.path.map(lambda path: path.read_text())": ".read_text()",
    "o.to_csv('copy.csv')": ".to_csv()",
    "return np.random.default_rng().normal()": "np.random.default_rng",
    "return random.random(), uuid.uuid4()": "random.random",
    "return pc.random(3)": "pc.random",
    "return hash('a')": "hash",
    "return open('a').read()": "open",
    "return getattr(pd, 'read_' + 'csv')('a')": "getattr",
    "return eval('1')": "eval",
    "return __import__('os')": "__import__",
    "library = np; return library.load('a')": "it uses np,",
    "from numpy import load as array; return array('a')": "array",
    "import requests as re; return re.get('a')": "re.get",
    "import polars as pl; return pl.scan_csv('a')": "pl.scan_csv",
    "return [time for time in o.a], time.time()": "time.time",
    "def inner(time=time.time()):\n    return time": "time.time",
    "return o.query('a > @LIMIT')": ".query()",
    "return o.query('a < @pd.Timestamp.now()')": ".query()",
    "return o.query(o.a[0])": ".query()",
    "return FROM_FILE": "Path",
    "return FILLED": "Path",
    "return LOADED": "os.getenv",
    "return PASSED": "os.getenv",
    "return SEEN": "it uses SEEN, which a function changes",
    "return helpers.COUNTS": "it uses helpers, which a function changes",
    "return o.agg(['sample'])": "sample",
    "ask = o.query; return ask('a')": ".query()",
    "return MODE": "os.getenv",
    "return STATE": "it uses STATE, which a function changes",
    "return rate_from_file()": "np.loadtxt",
    "return helpers.setting('A')": "helpers.setting",
    "return settings.RATE": "os.getenv",
    "return qp.open_store('a')": "qp.open_store",
    ("o, config: Dated", "return config.cutoff()"): "date.today",
    ("o, context", "return context.run_id"): "context.run_id",
    ("o, context", "return doubled(context)"): "it uses context,",
    ("o: qp.Table", "return o.where('at > now()')"): "the SQL of .where()",
    ("o: qp.Table", "text = 'select 1'; return o.sql(text)"): "the SQL of .sql()",
    ("o, api: dg.ResourceParam[object]", "return o"): "it uses the resource api",
    ("", "return 1"): "it has no input tables",
}


@pytest.fixture(scope="module")
def reasons(tmp_path_factory):
    folder, samples, code = tmp_path_factory.mktemp("samples"), [*PURE, *IMPURE], HEADER
    for number, sample in enumerate(samples):
        parameters, body = sample if isinstance(sample, tuple) else ("o", sample)
        code += f"@qp.table\ndef t{number}({parameters}):\n{textwrap.indent(body, '    ')}\n"
    settings = "import os\nRATE = os.getenv('RATE')"
    files = {"o.sql": "select 1", "rates.json": "{}", "assets.py": code, "helpers.py": HELPERS, "settings.py": settings}
    for name, text in files.items():
        (folder / name).write_text(text)
    tables = load_project(folder).tables
    return {sample: tables[f"t{number}"].body.volatile_reason for number, sample in enumerate(samples)}


def test_ordinary_calculations_are_known_to_be_pure(reasons):
    assert {sample: reasons[sample] for sample in PURE if reasons[sample]} == {}


def test_what_is_not_known_to_be_pure_is_named(reasons):
    assert {sample: reasons[sample] for sample, name in IMPURE.items() if name not in (reasons[sample] or "")} == {}


def test_the_shipped_pipelines_are_known_to_be_pure():
    tables = load_project(qp.__path__[0] + "/pipelines").tables.values()
    bodies = [body for table in tables for body in (table.body, *(check.body for check in table.checks)) if body]
    assert {body.volatile_reason for body in bodies} == {None}


def test_a_declaration_of_purity_is_trusted(folder):
    code = """
        @qp.table(pure=True)
        def fixed():
            return pd.read_csv("fixed.csv")

        @qp.table(pure=False)
        def always(fixed):
            return fixed

        @qp.check("always", pure=True)
        def known(always):
            return open("a")
    """
    fixed, always = load_project(folder.write({"assets.py": code}).path).tables.values()
    assert (fixed.body.volatile_reason, always.checks[0].body.volatile_reason) == (None, None)
    assert always.body.volatile_reason == "it is declared not to be pure"
    with pytest.raises(ProjectError, match="Write True or False"):
        qp.table(pure="no")(lambda: None)


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("from .parts import make\nt = make(2)", None),
        ("from .parts import make\nt = make([2])", "made by other code"),
        ("def make(k):\n    return qp.table(name='t')(lambda o: o * k)\nt = make([2])", None),
        ("def make(k):\n    return qp.table(name='t')(lambda o: o * k)\nt = make([id(1)])", "it calls id"),
        ("from .parts import stamped\ndef f(o):\n    return o\nt = qp.table(name='t')(stamped(f))", "time.time"),
        ("from . import parts\nparts.RATE = id(1)\n@qp.table\ndef t(o):\n    return parts.RATE", "it calls id"),
        ("from math import *\nfrom .parts import *\n@qp.table\ndef t(o):\n    return RATE", None),
        ("from os import *\n@qp.table\ndef t(o):\n    return getenv('A')", "getenv"),
    ],
)
def test_factories_wrappers_and_other_modules_are_followed(folder, code, says):
    parts = """
        import functools, time
        import quality_pipeline as qp
        RATE = 1
        def make(k):
            @qp.table(name="t")
            def scaled(o):
                return o * k
            return scaled
        def stamped(function):
            return functools.wraps(function)(lambda o: function(o) + time.time())
    """
    folder.write(
        {"o.sql": "select 1", "parts.py": parts, "assets.py": f"import quality_pipeline as qp\n{code} # qp.table"}
    )
    reason = load_project(folder.path).table("t").body.volatile_reason
    assert says in reason if says else reason is None


@pytest.mark.parametrize(
    ("tags", "cell", "says"),
    [
        ("", "import helper\nn = 2\nt = helper.f(o).query('a > @n')\nt.plot.bar()\nprint(partition)", None),
        ("", "import numpy as np\nt = np.load('a')", "it calls np.load, which is not known to be pure"),
        (', "pure"', "t = open('a')", None),
        (', "impure"', "t = o", "it is declared not to be pure"),
    ],
)
def test_a_notebook_is_judged_like_a_function(folder, tags, cell, says):
    notebook = f'# %% tags=["inputs"{tags}]\no = open("mine")\n\n# %%\n{cell}\n'
    folder.write({"o.sql": "select 1", "t.py": notebook, "helper.py": "def f(o):\n    return o"})
    assert load_project(folder.path).table("t").body.volatile_reason == says


def test_a_function_knows_the_versions_of_the_libraries_that_it_reaches(folder):
    code = "import yaml\nimport jinja2\n@qp.table\ndef t(o):\n    return yaml.safe_load(o)"
    libraries = load_project(folder.write({"o.sql": "select 1", "assets.py": code}).path).table("t").body.libraries
    assert libraries == {name: version(name) for name in ("PyYAML", "numpy", "pandas")}
