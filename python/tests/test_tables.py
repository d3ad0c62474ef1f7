import asyncio
import io
import sys
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from freshet import Graph
from freshet._errors import TaskError
from freshet._outputs import encode
from freshet._runner.event_loop import EventLoop
from freshet._tables.files import TableFiles
from freshet._tables.inputs import TableConverter
from freshet._tables.libraries import adapter
from freshet._tables.table import Table
from freshet.testing import run_graph

BIG = 2**63 - 1
LIBRARIES = ["pandas", "polars", "arrow", "duckdb"]


@pytest.fixture
def files(tmp_path):
    return TableFiles(str(tmp_path / "a [b]*" / "day=1" / "0.task"), EventLoop().wait_for)


def stored(files, value, **labels):
    """Writes a value as a task would, and describes it as freshet does."""
    encode(value, "its result", files.write)
    path = files.staged[-1]["path"]
    found = duckdb.sql(f"from {adapter('duckdb').read_files([path])}")
    columns = dict(zip(found.columns, map(str, found.types), strict=True))
    return Table(columns, [{"path": path, **labels}], files.staged[-1]["from"])


def given(files, table, annotation):
    return TableConverter({}, files.as_one_file).convert(table, annotation, "the input")


def rows_in(library, table):
    if library != "pandas":
        return adapter(library).read_rows(table)
    frame = adapter(library).read(table).astype(object)
    return frame.where(frame.notna(), None).to_dict("records")


def objects(*values):
    return pd.DataFrame({"a": pd.Series(values, dtype=object)})


def rich_frame():
    instants = pd.to_datetime(["2026-03-29 00:59:59.000000001", None], utc=True)
    return pd.DataFrame(
        {
            "nullable": pd.array([BIG, None], "Int64"),
            "whole": pd.array([1, 2], "Int8"),
            "unsigned": pd.Series([2**64 - 1, 0], dtype="uint64"),
            "wide": pd.Series([10**30 + 1, None], dtype=object),
            "flag": pd.array([True, None], "boolean"),
            "ratio": pd.array([0.1, None], "Float64"),
            "price": [Decimal("1.10"), None],
            "paris": instants.tz_convert("Europe/Paris"),
            "seconds": pd.to_datetime(["2026-01-01", None]).as_unit("s"),
            "wait": pd.to_timedelta(["1.5s", None]).as_unit("ns"),
            "day": [date(2026, 1, 1), None],
            "clock": [time(1, 2, 3, 4), None],
            "size": pd.Categorical(["small", None], ["small", "unused", "large"], ordered=True),
            "grade": pd.Categorical([3, None], [3, 1]),
            "nested": [{"ids": [BIG, None], "wide": 10**30}, None],
            "id": [UUID(int=1), None],
            "bytes": [b"\0\xff", None],
            "arrow": pd.array([[1, None], None], pd.ArrowDtype(pa.list_(pa.int32()))),
            "note": pd.array(["é", None], "string"),
            ' a "b".* ': ["x", None],
            "region": ["north", "south"],
        }
    ).set_index("region")


def test_a_pandas_frame_comes_back_as_it_was(files):
    frame = rich_frame()
    assert_frame_equal(given(files, stored(files, frame), "pd.DataFrame"), frame, check_exact=True)
    typed = frame.loc[:, frame.dtypes.map(str) != "object"].iloc[:0]
    assert_frame_equal(given(files, stored(files, typed), "pd.DataFrame"), typed)
    assert list(stored(files, pd.DataFrame({"a": [1, 2]}).iloc[[1]]).columns) == ["a"]


def test_a_polars_frame_comes_back_as_it_was(files):
    frame = pl.DataFrame(
        {
            "*": pl.Series([2**100, None], dtype=pl.Int128),
            "^a.*$": pl.Series(["a", None], dtype=pl.Enum(["b", "a"])),
            "at": pl.Series([1, None], dtype=pl.Datetime("ns", "Asia/Tokyo")),
            "small": pl.Series([1, None], dtype=pl.Int32),
            "nested": [{"ids": [BIG, None]}, None],
            "nothing": [None, None],
        }
    )
    for value in (frame, frame.lazy()):
        back = given(files, stored(files, value), "pl.DataFrame")
        assert back.schema == frame.schema and back.equals(frame)


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_library_reads_a_query_exactly(files, library):
    query = f"""select sum(n) as total, sum(n) * 4 as wide, [sum(n), null] as sums, {{'n': sum(n)}} as record,
        1.10 as price, null as nothing, '[1]'::json as "^j.*$", uuid '{UUID(int=10)}' as id from (select {BIG} as n)"""
    [row] = rows_in(library, stored(files, duckdb.sql(query)))
    assert str(row.pop("id")) == str(UUID(int=10))
    expected = {"total": BIG, "wide": BIG * 4, "sums": [BIG, None], "record": {"n": BIG}, "price": Decimal("1.10")}
    assert repr(row) == repr({**expected, "nothing": None, "^j.*$": "[1]"})


@pytest.mark.parametrize("library", LIBRARIES)
def test_partitions_from_different_libraries_are_one_table(files, library):
    values = [
        pd.DataFrame({"n": [BIG], "price": [Decimal("1.5")], "kind": pd.Categorical(["a"]), "tags": [[]]}),
        pl.DataFrame({"n": pl.Series([1], dtype=pl.Int32), "kind": ["b"], "added": [BIG], "tags": [["x"]]}),
        duckdb.sql("select null::hugeint as n, 10.25 as price, null as kind"),
    ]
    table = Table.joined(
        [stored(files, value, partition=f"2026-01-0{at + 1}", key="it's") for at, value in enumerate(values)]
    )
    table.columns.update(_partition="DATE", _key="VARCHAR")
    assert [list(row.values()) for row in rows_in(library, table)] == [
        [BIG, Decimal("1.5"), "a", [], None, date(2026, 1, 1), "it's"],
        [1, None, "b", ["x"], BIG, date(2026, 1, 2), "it's"],
        [None, Decimal("10.25"), None, None, None, date(2026, 1, 3), "it's"],
    ]
    assert pl.read_parquet(given(files, table, Path).read_bytes())["added"].to_list() == [None, BIG, None]


@pytest.mark.parametrize("library", LIBRARIES)
def test_types_that_were_guessed_for_each_day_are_one(files, library):
    def day(value, blank=(), large=()):
        table = stored(files, value)
        columns = [{"name": name, "type": kind} for name, kind in table.columns.items()]
        return Table.described({"columns": columns, "parts": table.parts, "blank": blank, "large": large})

    full = {"n": 2**53, "sum": 1 - 2**53, "id": BIG, "ok": True, "text": "a", "day": date(2026, 1, 2), "at": time(3)}
    full["nothing"] = None
    nan, texts = float("nan"), ", ".join(f'null::varchar as "{name}"' for name in full)
    days = [
        day(duckdb.sql(f"select {texts}"), blank=list(full)),
        day(duckdb.from_arrow(pa.Table.from_pylist([full])).select("* replace (sum::hugeint as sum)"), large=["id"]),
        day(pd.DataFrame({"n": [0.5], "sum": [0.5], "ok": [nan], "text": [nan]}), blank=["ok", "text"]),
    ]
    none = dict.fromkeys(full)
    assert rows_in(library, Table.joined(days)) == [none, full, {**none, "n": 0.5, "sum": 0.5}]
    with pytest.raises(TaskError, match="the column 'id' is BIGINT in one part"):
        Table.joined([*days, day(pd.DataFrame({"id": [0.5]}))])


def test_the_chunks_of_a_csv_file_are_one_table(files):
    chunks = pd.read_csv(io.StringIO("n,text,ok\n1,a,true\n,,\n0.5,,\n"), chunksize=1)
    rows = given(files, stored(files, (chunk for chunk in chunks)), list[dict])
    assert [list(row.values()) for row in rows] == [[1, "a", True], [None, None, None], [0.5, None, None]]


def test_polars_scans_many_files_of_one_schema_together_and_keeps_their_labels(files):
    frames = [pl.DataFrame({"n": [n], **({"odd": [True]} if n == 40 else {})}) for n in range(81)]
    table = Table.joined([stored(files, frame, key=f"k{n}") for n, frame in enumerate(frames)])
    table.columns.update(_key="VARCHAR")
    assert adapter("polars").read_lazily(table).explain().count("SCAN") == 3
    assert rows_in("polars", table) == [{"n": n, "odd": n == 40 or None, "_key": f"k{n}"} for n in range(81)]
    unlabelled = Table({"n": "BIGINT"}, [{"path": path} for path in table.paths[:40]])
    assert rows_in("polars", unlabelled) == [{"n": n} for n in range(40)]


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_column_that_no_file_has_is_null(files, library):
    table = Table.joined([stored(files, duckdb.sql(f"select {value} as n")) for value in ("1", "0.5::double")])
    table.columns.update(later="BIGINT", price="DECIMAL(4,2)")
    assert rows_in(library, table) == [{"n": n, "later": None, "price": None} for n in (1, 0.5)]
    assert rows_in(library, Table(table.columns, [])) == []


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pa.record_batch, lambda c: duckdb.from_arrow(pa.table(c))]
)
def test_a_stream_is_one_table_whose_types_may_widen_but_not_clash(files, make):
    async def batches(*columns):
        for each in columns:
            await asyncio.sleep(0)
            yield make(each)

    table = stored(files, batches({"a": [None]}, {"a": [BIG]}, {"a": [2], "b": ["x"]}))
    assert given(files, table, list[dict]) == [{"a": None, "b": None}, {"a": BIG, "b": None}, {"a": 2, "b": "x"}]
    with pytest.raises(TaskError, match="the column 'a' is .* in one part"):
        stored(files, batches({"a": [BIG]}, {"a": [0.5]}))
    files.close(keeps_tables=True)
    assert list(Path(files.start).parent.iterdir()) == [Path(table.paths[0])]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: objects(1, "a"), "'a' mixes int and str"),
        (lambda: objects(True, 0.5), "'a' mixes bool and float"),
        (lambda: objects(BIG, 0.5), "'a' mixes floats with the integer"),
        (lambda: objects([date(2026, 1, 1)], [datetime(2026, 1, 1, 5)]), "'a' mixes date and datetime"),
        (lambda: objects(datetime(2026, 1, 1), datetime.now(timezone.utc)), "'a' mixes times with and without"),
        (lambda: objects({"x": 1}, {"y": 1}), "'a' has dicts with different keys"),
        (lambda: objects({"x": 1, "X": 2}), "'a' has the field 'X', which appears twice"),
        (lambda: objects({1, 2}), "'a' has a set"),
        (lambda: objects(10**38), "'a' has an integer of more than 38 digits"),
        (lambda: pd.DataFrame({"a": [1j]}), "'a' has the type complex128"),
        (lambda: pd.DataFrame({"a": pd.cut([1, 2], 2)}), "'a' has the type"),
        (lambda: pd.DataFrame({"a": pd.period_range("2026", periods=1, freq="M")}), "'a' has the type"),
        (lambda: pd.DataFrame({"a": [pd.Timedelta(1)]}), "'a' cannot become duration"),
        (lambda: pd.DataFrame({2026: [1]}), "2026 has a name that is not text"),
        (lambda: pd.DataFrame({"a": [1]}).set_index("a", drop=False), "'a' appears twice"),
        (lambda: pd.DataFrame(), "a table needs a column"),
        (lambda: pd.Series([1]), "to_frame"),
        (lambda: pl.DataFrame({"a": [object()]}), "'a' holds Python objects"),
        (lambda: pl.DataFrame({"a": pl.Series([2**127 - 1], dtype=pl.Int128)}), "'a' has a value that does not fit"),
        (lambda: pl.DataFrame({"a": pl.Series([1], dtype=pl.Duration("ns"))}), "'a' has nanoseconds"),
        (lambda: pa.table({"": [1]}), "'' has an empty name"),
        (lambda: duckdb.sql("select 1 as a, 2 as A"), "'A' appears twice"),
        (lambda: duckdb.sql("select [interval 1 day] as a"), "'a' has the type INTERVAL"),
        (lambda: duckdb.sql(f"select 1::hugeint as b, {2**127 - 1} as a"), "'a' has an integer of too many digits"),
        (lambda: iter([]), "yields nothing"),
        (lambda: iter([{"a": 1}]), "yields a dict, which is no table"),
    ],
)
def test_what_cannot_be_stored_exactly_is_refused(files, make, message):
    with pytest.raises(TaskError, match=message):
        stored(files, make())


@pytest.mark.parametrize("library", ["polars", "duckdb"])
def test_rows_do_not_lose_nanoseconds(files, library):
    with pytest.raises(TaskError, match="'a' has nanoseconds"):
        rows_in(library, stored(files, pa.table({"a": pa.array([1], pa.timestamp("ns"))})))


def test_partitions_keep_the_index_although_their_categories_differ(files):
    frames = [pd.DataFrame({"a": [1]}, pd.CategoricalIndex([each], ordered=True, name="k")) for each in "yx"]
    index = given(files, Table.joined([stored(files, frame) for frame in frames]), pd.DataFrame).index
    assert (index.name, index.tolist(), index.ordered) == ("k", ["y", "x"], False)


@pytest.mark.parametrize("library", ["polars", "arrow", "duckdb"])
def test_rows_have_the_instant_of_an_offset_and_a_dict_for_a_map(files, library):
    row = {"at": datetime.fromisoformat("2026-01-01T00:00+05:30"), "map": {1: BIG}}
    table = pa.table({"at": [row["at"]], "map": pa.array([row["map"]], pa.map_(pa.int8(), pa.int64()))})
    assert rows_in(library, stored(files, table)) == [row]


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame])
def test_a_filter_sees_nan_although_the_statistics_of_a_file_do_not(files, make):
    table = stored(files, make({"a": [1.0, float("nan"), 2.0]}))
    for whole in (table, Table.joined([table, table])):
        counts = [len(adapter("duckdb").read(whole).filter(test)) for test in ("isnan(a)", "a > 5", "a < 5")]
        assert counts == [len(whole.parts) * count for count in (1, 1, 2)]


@pytest.mark.parametrize("library", ["arrow", "polars", "duckdb"])
@pytest.mark.parametrize("shape", ["{}", "[[{}]]", "struct_pack(b := 1, c := [{}])", "MAP([1], [{}])"])
def test_rows_refuse_a_date_that_python_lacks(files, library, shape):
    def read(value):
        return adapter(library).read_rows(stored(files, duckdb.sql(f"select {shape.format(value)} a")))

    for value in ("date 'infinity'", "timestamp '-infinity'", "date '12000-01-01'"):
        with pytest.raises(TaskError, match="own types cannot hold"):
            read(value)
    assert "date(9999, 12, 31)" in repr(read("date '9999-12-31'"))
    assert "None" in repr(read("null::date"))


@pytest.mark.parametrize("library", ["arrow", "polars"])
def test_a_list_of_dicts_becomes_a_frame_with_the_same_values(library):
    def frame_of(values):
        return pl.DataFrame(adapter(library).of_rows([{"a": value} for value in values]))["a"].to_list()

    for values in (
        [[1], [1.5], None, []],
        [{"b": 1}, None, {"b": 1.5}],
        [[{"b": [1]}], [None, {"b": [0.5, None]}]],
        [1, 2**64],
        [[1], [2**64]],
        [None, "b"],
        [None],
    ):
        assert frame_of(values) == values
    for values in ([1, True], [1.5, True], [[True], [2]], [["b"], [1]], [{"b": 1}, [1]], [[1.5], [2**53 + 1]]):
        with pytest.raises(TaskError, match="the column 'a' mixes"):
            frame_of(values)


def test_durations_are_stored_in_one_unit(files):
    for value in (pa.table({"a": pa.array([2], pa.duration("s"))}), objects(timedelta(seconds=2))):
        assert rows_in("duckdb", stored(files, value)) == [{"a": 2_000_000}]


def test_pandas_without_pyarrow_says_what_to_install(files, monkeypatch):
    frame = objects(1)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(TaskError, match="pip install pyarrow"):
        stored(files, frame)


@dataclass
class Order:
    id: int
    day: date


def test_tables_cross_a_graph_in_the_form_that_each_parameter_asks_for():
    g = Graph("tables")
    g.source("orders", latest=True)
    g.asset("rich", rich_frame, schema=lambda frame: frame.drop(columns="wait"))
    g.sql("copied", "select * from rich")
    g.sql("total", "select sum(id) as total from orders")
    g.asset("letters", lambda: ["a", "b"])
    g.asset("listed", lambda: [{"n": BIG}, {"n": None}])

    @g.assets(produces=["lazy", "count"])
    def split(orders: "pl.LazyFrame"):
        return {"lazy": orders.select("id"), "count": 1}

    @g.asset(each="letters")
    def marked(ctx, orders: pd.DataFrame, lazy):
        orders.loc[0, "id"] -= 1
        ctx.inputs["lazy"][0, "id"] -= 1
        yield orders.assign(letter=ctx.item, other=lazy["id"][0])

    @g.asset
    def forms(orders: list[Order], total: duckdb.DuckDBPyRelation, lazy: pa.RecordBatchReader, copied: list[Path]):
        return [repr(orders), duckdb.sql("select total + 1 from total").fetchall()[0], lazy.schema.names, len(copied)]

    @g.asset
    def joined(marked: list[dict], listed: pd.DataFrame):
        return [[row["letter"], row["id"], row["other"]] for row in marked] + [listed["n"].tolist()]

    @g.check("total", severity="warn")
    def is_small(total):
        return total[total["total"] > 0]

    @g.check("lazy")
    def is_positive(lazy):
        return lazy.filter(pl.col("id") < 0)

    @g.asset
    def skipping(ctx):
        yield objects(1)
        ctx.skip()

    result = run_graph(g, stubs={"orders": pa.table({"id": [BIG], "day": [date(2026, 1, 1)]})})
    assert result.errors == {"is_small": f"the check found 1 row:\n  total={BIG}"}
    assert result.skipped == ["skipping"]
    outputs = result.outputs
    assert outputs["forms"] == [repr([Order(BIG, date(2026, 1, 1))]), [BIG + 1], ["id"], 1]
    assert outputs["joined"] == [["a", BIG - 1, BIG - 1], ["b", BIG - 1, BIG - 1], [BIG, None]]
    assert [type(outputs[name]) for name in ("orders", "lazy", "total")] == [pa.Table, pl.DataFrame, pd.DataFrame]
    for name, column in rich_frame().drop(columns="wait").reset_index().items():
        assert outputs["copied"][name][0] == column[0], name
        assert pd.isna(outputs["copied"][name][1]) == pd.isna(column[1]), name
