"""Files as people save them give the rows of the clean one, or a message that names the cause."""

import bz2
import gzip
import json
import logging
import lzma
from datetime import UTC, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.core.errors import MonitorError
from monitor.records.files import input as input_module
from monitor.records.rows import RowBuilder
from monitor.records.times import TimeReader
from tests.records.helpers import T0, details, listing, read, settings_of

START = datetime(2023, 11, 14, 22, 13, 20)
HEADER = ["time", "unit", "flow", "T °C"]
ROWS = [
    [START + timedelta(seconds=at), ("süd", "007")[at % 2], 1234.5 + at, None if at == 3 else -0.125 * at]
    for at in range(6)
]
EXPECTED = [(unit, at, flow, heat) for at, (_, unit, flow, heat) in enumerate(ROWS)]
NAMED = {"key": "unit", "time": "time"}


def text(delimiter=",", header=HEADER, number=str, time=str, missing="", cell="{}"):
    rows = [[time(t), unit, *(missing if x is None else number(x) for x in xs)] for t, unit, *xs in ROWS]
    return "".join(delimiter.join(map(cell.format, row)) + "\n" for row in [header, *rows])


def german(value):
    return f"{value:,}".translate(str.maketrans(".,", ",."))


CLEAN = text()
RECORDS = [dict(zip(HEADER, [str(row[0]), *row[1:]], strict=True)) for row in ROWS]
JSON_LINES = "".join(f"{json.dumps(record)}\n" for record in RECORDS)
FORMS = {
    "clean": CLEAN,
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "aligned with spaces": text(
        "   ", ["time", "unit", "flow", "T_°C"], time=datetime.isoformat, missing="NaN"
    ),
    "decimal commas": text(";", number=german),
    "quoted decimal commas": text(number=german, cell='"{}"'),
    "grouped thousands": text(number="{:,}".format, cell='"{}"'),
    "accountant's negatives": text(number=lambda x: f"({-x})" if x < 0 else str(x)),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": text("\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Pump report, November\nInterval,1\n\n" + CLEAN,
    "padded title": "Pump report;;;\n;;;\n" + text(";"),
    "sep line": "sep=;\n" + text(";"),
    "comments": "# logger 7\n" + CLEAN + "# end\n",
    "units": CLEAN.replace("\n", "\n,,l/min,K\n", 1),
    "dashes for units": CLEAN.replace("\n", "\n,,-,-\n", 1),
    "units and processing codes": CLEAN.replace("\n", "\nTS,,l/min,K\n,,Avg,Smp\n", 1),
    "limits below the names": CLEAN.replace("\n", "\nMin,,0,-5\nMax,,2000,5\n,,l/min,K\n", 1),
    "a logger's details": '"LOG2","Mast","X100","4711","fw.3","main.prg","902"\n' + CLEAN,
    "details as wide as the table": "Site,Logger,Owner,Probe\nNorth,Alpha,Works,PT\n" + CLEAN,
    "a table of details": "Source,Site,Lat,Lon,Height,Zone\nmet,77,51.2,7.1,80,1\n" + CLEAN,
    "a long preamble": "".join(f"setting {at},{at}\n" for at in range(12)) + CLEAN,
    "annotations": "#type,string,double,double\n#group,true,false,false\n" + CLEAN,
    "groups above the names": ",,Inlet,Inlet\n" + CLEAN,
    "names over two lines": text(header=["time", "unit", "flow", '"T\n°C"']),
    "units in the cells": text(number="{} m³/h".format),
    "a space after the sign": text(number=lambda x: f"{x:+}".replace("+", "+ ").replace("-", "- ")),
    "compact times": text(time="{:%Y%m%dT%H%M%S}".format),
    "percent": text(";", number=lambda x: f"{german(x)}%"),
    "unavailable": text(missing="unavailable"),
    "unknown": text(missing="Unknown"),
    "an offset in the time's name": text(
        header=["time (UTC-03:30)", *HEADER[1:]], time=lambda t: t - timedelta(hours=3.5)
    ),
    "totals": CLEAN + "Total,,7422,-1.5\n",
    "blank rows": CLEAN.replace("\n", "\n\n") + ",,,\n",
    "delimiter at line ends": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "spaces and case": text(header=["TIME", "Unit", "Flow", "t °c"], cell=" {} "),
    "spaces before quotes": text(", ", cell='"{}"'),
    "NA": text(missing="NA"),
    "#N/A": text(missing="#N/A"),
    "nul padding": CLEAN + "\0" * 10,
    "dotted dates": text(time="{:%d.%m.%Y %H:%M:%S}".format),
    "american dates": text(time="{:%m/%d/%y %I:%M:%S %p}".format),
    "american dates in full": text(time="{:%m/%d/%Y %I:%M:%S %p}".format),
    "british dates": text(time="{:%d/%m/%Y %H:%M:%S.%f}".format),
    "year first with slashes": text(time="{:%Y/%m/%d %H:%M:%S}".format),
    "offsets": text(time=lambda t: f"{t + timedelta(hours=1):%Y-%m-%dT%H:%M:%S}.000+01:00"),
    "milliseconds": text(time=lambda t: (t - datetime(1970, 1, 1)) // timedelta(milliseconds=1)),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "json lines": JSON_LINES,
    "json lines from windows": (JSON_LINES + "\n").replace("\n", "\r\n").encode("utf-16"),
    "json lines with remarks": f"# export\n{JSON_LINES}// end",
    "json list with remarks": f"// export\n```json\n{json.dumps(RECORDS, indent=1)}\n```",
    "json list": json.dumps(RECORDS),
    "json over lines": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="data"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture(params=["whole", "in pieces"])
def _pieces(request, monkeypatch):
    """Read a few bytes at a time, so that every line and quote is cut somewhere."""
    if request.param == "in pieces":
        monkeypatch.setattr(input_module, "CHUNK", 7)
        monkeypatch.setattr(input_module, "_HEAD", 300)


@pytest.mark.usefixtures("_pieces")
@pytest.mark.parametrize("form", FORMS)
def test_an_untidy_file_reads_like_the_clean_one(save, form):
    named = NAMED | {"time": "time (UTC-03:30)"} if "time's name" in form else NAMED
    assert listing(*read(save(FORMS[form]), **named)) == EXPECTED


def test_parquet_with_structs_and_typed_columns(tmp_path):
    frame = pl.DataFrame(ROWS, HEADER, orient="row").with_columns(pl.col("unit").cast(pl.Categorical))
    frame.select("time", "unit", pl.struct("flow", "T °C").alias("s"), extra=[1]).write_parquet(
        tmp_path / "p"
    )
    batches = read(tmp_path / "p", **NAMED)
    assert (listing(*batches), batches[0].columns) == (EXPECTED, ("s.flow", "s.T °C"))


def test_xlsx_with_a_title_and_other_sheets(tmp_path):
    def workbook(*sheets):
        with xlsxwriter.Workbook(tmp_path / "w", {"default_date_format": "dd/mm/yy hh:mm:ss"}) as book:
            book.add_worksheet("Notes").write(0, 0, "Read me")
            for sheet in map(book.add_worksheet, sheets):
                for at, row in enumerate([["Report"], [], HEADER, *ROWS]):
                    sheet.write_row(at + 1, 1, row)
        return tmp_path / "w"

    assert listing(*read(workbook("Data"), **NAMED)) == EXPECTED
    with pytest.raises(MonitorError, match="--sheet"):
        read(workbook("May", "June"), **NAMED)
    assert listing(*read(tmp_path / "w", **NAMED, file={"sheet": "june"})) == EXPECTED


def test_a_vast_empty_sheet_is_refused_before_it_is_loaded(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "w") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "x")
        sheet.write(1_000_000, 16_000, 1)
    with pytest.raises(MonitorError, match="cells"):
        read(tmp_path / "w")


def test_several_files_are_one_stream_whatever_their_kind_and_column_order(save):
    swapped = "T °C;flow;time;unit\n" + "".join(f"{h or 0};{f};{t};{u}\n" for t, u, f, h in ROWS[:2])
    batches = read(save(CLEAN, "a"), save(swapped, "b"), save(JSON_LINES, "c"), save(CLEAN * 2, "d"), **NAMED)
    assert listing(*batches) == EXPECTED + EXPECTED[:2] + EXPECTED * 3
    assert [position for batch in batches for position in batch.position] == list(range(26))


def test_padding_and_no_break_spaces_make_no_second_key(save):
    keys = ["pump 1", " pump 1 ", "pump\xa01", "pump 1\0"]
    table = save("k,x\n" + "".join(f"{key},1\n" for key in keys), "a")
    lines = save("\n".join(json.dumps({"k": key, "x": 1}) for key in keys), "b")
    assert listing(*read(table, lines, key="k")) == [("pump 1", None, 1)] * 8


def test_each_file_can_be_a_key(save):
    paths = save("x\n1\n2\n", "a"), save('{"x": 3}\n', "b")
    assert [row[0] for row in listing(*read(*paths, key="$file"))] == [str(paths[at]) for at in (0, 0, 1)]


@pytest.mark.parametrize(
    ("content", "advice", "options", "expected"),
    [
        ("t,x\n01/02/2024 00:00,1\n", "--day-first", {"day_first": True}, (6_745_600, 1)),
        ('{"t": "01/02/2024", "x": 1}\n', "--day-first", {"day_first": False}, (4_153_600, 1)),
        ("t,x\n45244.5,1\n", "--time-unit", {"time_unit": "excel"}, (-36_800, 1)),
        ("t,x\n20231115,1\n", "time_format", {"time_format": "%Y%m%d"}, (6400, 1)),
        ('{"t": 202311142214, "x": 1}\n', "time_format", {"time_format": "%Y%m%d%H%M"}, (40, 1)),
        ("t\tx\n\t1,234\n", "--decimal", {"file": {"decimal": ","}}, (None, 1.234)),
        ("t;x\n;1.012\n;987\n", "--decimal", {"file": {"decimal": ","}}, (None, 1012)),
        ("t,5\n,1\n", "--header-line", {"file": {"header_line": 1}}, (None, 1)),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(save, content, advice, options, expected):
    with pytest.raises(MonitorError, match=advice):
        read(save(content), time="t")
    assert listing(*read(save(content), time="t", **options))[0][1:] == expected


def test_rows_far_down_a_file_settle_dates_and_empty_columns(save):
    path = save("t,x,late,note,never\n" + "01/02/2024,1,,,\n" * 30_000 + "13/02/2024,1,5,oiled,\n")
    batches = read(path, time="t")
    assert (batches[0].columns, listing(batches[0])[0]) == (("late", "x"), ("", 6_745_600, None, 1))


def test_a_file_that_starts_on_the_first_of_january_is_settled_by_its_later_dates(save):
    days = "t,x\n" + "01/01/2024 00:00,1\n" * 20_000 + "01/02/2024 00:00,1\n"
    with pytest.raises(MonitorError, match="--day-first"):
        read(save(days), time="t")
    rows = listing(*read(save(days + "01/13/2024 00:00,1\n"), time="t"))
    assert [row[1] for row in rows[-3:]] == [4_067_200, 4_067_200 + 86_400, 4_067_200 + 12 * 86_400]


@pytest.mark.parametrize(
    "content",
    [
        "Day;Clock;x\n01/11/2023;22:13:20;1\n14/11/2023;22:13:21;2\n14/11/2023;soon;3\n",
        "\n".join(
            json.dumps({"Day": f"{day}/11/2023", "Clock": clock, "x": x})
            for day, clock, x in (("01", "22:13:20", 1), ("14", "22:13:21", 2), ("14", "soon", 3))
        ),
    ],
    ids=["csv", "json"],
)
def test_a_date_and_a_clock_in_two_fields_make_one_time(save, content):
    batches = read(save(content), time="{Day} {Clock}")
    assert listing(*batches) == [("", -13 * 86_400, 1), ("", 1, 2), "bad_time"]
    assert "'{Date} {Time}'" in details(*read(save(content), time="Clock"))[0]


def test_a_date_against_the_stated_order_is_refused(save):
    batches = read(save("t,x\n14/11/2023 22:13:20,1\n11/14/2023 22:13:20,1\n"), time="t", day_first=True)
    assert listing(*batches) == [("", 0, 1), "bad_time"]
    assert "does not have the day first" in details(*batches)[0]


@pytest.mark.parametrize("named", [{"key": "k"}, {"features": ["x"]}, {"features": ["x", "y"]}])
def test_what_becomes_of_a_row_does_not_depend_on_the_other_rows(save, named):
    cell = st.sampled_from(["1", "2.5", " 3", "", '""', '"4"', ' "5" ', '"a,b"', "NA", "oops", "#2", 'x"y'])
    line = st.lists(cell, max_size=4).map(",".join)

    def rows(*lines):
        content = "k,x,y\n" + "a,1.5,2\n" * 20 + "".join(f"{line}\n" for line in lines)
        return listing(*read(save(content), **named))[20:]

    @settings(derandomize=True, max_examples=30, deadline=None, database=None)
    @given(line, line)
    def check(one, other):
        assert rows(one, other) == rows(one) + rows(other)

    check()


@pytest.mark.parametrize("key", ["#2 boiler", "# 2", "x^2"])
def test_a_row_with_a_reading_or_a_time_is_never_a_comment(save, caplog, key):
    rows = f"{key},1700000000,1\n# checked\neast,1700000000,N/A\n{key},1700000001,N/A\n"
    with caplog.at_level(logging.INFO, "monitor"):
        found = listing(*read(save(f"Boilers\nk,t,x\n{rows}k,t,x\n"), key="k", time="t"))
    assert found == [(key, 0, 1), ("east", 0, None), (key, 1, None)]
    assert "2 above the records, with the names on line 2; 2 with a comment or a repeated" in caplog.text


def test_a_preamble_may_be_longer_and_wider_than_the_table(save):
    preamble = "".join(f"channel {at};{at}\n" for at in range(3000)) + "spare," * 500 + "\n"
    assert listing(*read(save(preamble + CLEAN), **NAMED)) == EXPECTED


def test_a_wide_line_above_many_short_ones_does_not_widen_them_all(save):
    assert len(listing(*read(save("," * 16_000 + "x\nx,y\n" + "1,2\n" * 50_000)))) == 50_000


def test_two_lines_that_could_be_the_names_are_asked_about_once(save):
    path = save("Northern works,Second boiler\npressure,temperature\n" + "1,2\n3,5\n" * 3)
    with pytest.raises(MonitorError, match="line 1 or 2") as error:
        read(path)
    assert str(error.value).count("--header-line") == 1
    assert read(path, file={"header_line": 2})[0].columns == ("pressure", "temperature")
    assert read(path, features=["pressure"])[0].columns == ("pressure",)


def test_a_dashboards_prefixes_keep_one_scale_across_files(save):
    paths = save("p\n950 W\n980 W\n1.5 kW\n", "a"), save("p\n2 kW\n3 kW\n4 bar\n", "b")
    batches = read(*paths)
    assert [row[2] for row in listing(*batches)[:5]] == [950, 980, 1500, 2000, 3000]
    assert listing(*batches)[5] != ("", None, 4)


def test_a_key_that_looks_like_a_quantity_stays_as_it_is(save):
    assert [row[0] for row in listing(*read(save("k,x\n1A,1\n2A,2\n"), key="k"))] == ["1A", "2A"]


@pytest.mark.usefixtures("_pieces")
@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("a,broken,,", "bad_value", "x: expected a number, got 'broken'"),
        ("a,1", "undecodable", "the row has 2"),
        ("a,1,5,2,note", "undecodable", "the row has 5"),
        ('a,"1,2,', "undecodable", "quote"),
        (",1,2,", "bad_key", "missing"),
    ],
)
def test_a_bad_row_is_refused_alone_wherever_it_is(save, line, status, cause):
    good = 'a,1,2,5" pipe\na,1,2,"two\nlines"\n' + "a,1,2,\n" * 700
    batches = read(save(f"k,x,y,note\n{line}\n{good * 2}{line}\n{good}"), key="k")
    rows = [("a", None, 1, 2)] * 702
    assert listing(*batches) == [status, *rows, *rows, status, *rows]
    assert [cause in detail for detail in details(*batches)] == [True, True]


@pytest.mark.parametrize(
    ("first", "label", "named"),
    [("Mon,", "Total,", {}), ("Mon,", ",", {}), ("1700000000,", ",", {"time": "t"}), ("", "", {})],
)
def test_a_row_of_totals_is_counted_and_not_scored(save, caplog, first, label, named):
    table = "t," * bool(first) + "x,y\n" + f"{first}1.5,-2\n{first}2.5,3\n" * 10
    with caplog.at_level(logging.INFO, "monitor"):
        assert listing(*read(save(f"{table}{label}40,10\n"), **named)) == listing(*read(save(table), **named))
    assert "1 with totals" in caplog.text
    assert listing(*read(save(f"{table}{first}70,10\n"), **named))[20][2:] == (70, 10)


def test_columns_that_are_left_out_are_named_and_so_is_a_likely_key(save, caplog):
    with caplog.at_level(logging.INFO, "monitor"):
        batches = read(save(",unit,x,y,truth\n" + "0,a,1,low,0\n1,b,1,low,1\n" * 3), label="truth")
    assert (batches[0].columns, batches[0].label[:2].tolist()) == (("x",), [0, 1])
    assert "'y' (not numbers)" in caplog.text
    assert "If 'unit' names the machine" in caplog.text


def test_a_table_of_single_readings(save):
    tagged = {"time": "t", "tag": {"name": "tag"}, "assemble": {"window": "1s"}, "quality": {"field": "q"}}
    path = save("t,tag,value,q\n1700000000,b,1,Good\n1700000000,a,2,Bad\n1700000001,a,3,\n")
    assert [row[2:] for row in listing(*read(path, **tagged))] == [(None, 1), (None, None), (3, None)]


def test_files_that_list_one_sensor_after_another_are_merged_by_time(save, monkeypatch):
    def series(tags):
        return "t,tag,value\n" + "".join(
            f"{T0 + at},{tag},{at + ord(tag)}\n" for tag in tags for at in range(30)
        )

    monkeypatch.setattr("monitor.records.files.source.TAGGED_SAMPLE_ROWS", 20)
    monkeypatch.setattr("monitor.records.files.merge._CELLS_IN_A_BATCH", 50)
    tagged = {"time": "t", "tag": {"name": "tag"}, "assemble": {"window": "1s"}}
    one = read(save(series("abc") + "soon,a,1\n"), **tagged)
    several = read(*(save(series(tag), tag) for tag in "abc"), **tagged, features=["a", "b", "c"])
    for batches, rejected in ((one, ["bad_time"]), (several, [])):
        builder = RowBuilder(settings_of(tagged | {"features": ["a", "b", "c"]}))
        rows = listing(*map(builder.build, batches), builder.finish())
        assert rows == rejected + [("", at, at + 97, at + 98, at + 99) for at in range(30)]


def test_line_protocol(save):
    path = save("# export\npump,unit=a x=1 1700000000000000000\npump,unit=b x=2i 1700000001000000000\n")
    assert listing(*read(path, key="tags.unit")) == [("a", 0, 1), ("b", 1, 2)]


def test_local_times_follow_the_zone_through_a_change_of_the_clocks(save):
    path = save("t,x\n2024-03-31 01:59:59,1\n2024-03-31 03:00:00,1\n31.03.2024 03:00:01,1\n")
    times = [row[1] for row in listing(*read(path, time="t", timezone="Europe/Berlin"))]
    assert times == [11_846_799, 11_846_800, 11_846_801]


@pytest.mark.parametrize("minutes", [1, 30, 60])
@pytest.mark.parametrize("order", ["by time", "by key", "json"])
def test_the_hour_that_repeats_when_summer_time_ends_is_read_as_two(save, minutes, order):
    start, zone = datetime(2023, 10, 28, 21, tzinfo=UTC), ZoneInfo("Europe/Berlin")
    rows = [(key, start + timedelta(minutes=at)) for at in range(0, 480, minutes) for key in "ab"]
    rows = sorted(rows) if order == "by key" else rows
    form = '{{"k": "{}", "t": "{:%F %T}", "x": 1}}\n' if order == "json" else "{},{:%F %T},1\n"
    content = "k,t,x\n" * (order != "json") + "".join(
        form.format(key, at.astimezone(zone)) for key, at in rows
    )
    found = listing(*read(save(content), key="k", time="t", timezone="Europe/Berlin"))
    assert found == [(key, at.timestamp() - T0, 1) for key, at in rows]


def test_a_column_of_times_reads_like_each_of_them_alone(save):
    dates = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"]
    clocks = [" %H:%M", " %H:%M:%S", "T%H:%M:%S.%f", " %I:%M:%S %p", "T%H:%M:%SZ", " %H:%M:%S+05:30"]
    named = {"time": "t", "day_first": True, "timezone": "America/New_York"}
    times, reader = (
        [START + timedelta(hours=997.3001 * at) for at in range(12)],
        TimeReader(settings_of(named)),
    )
    for form in map("".join, product(dates, clocks)):
        [batch] = read(save("t,x\n" + "".join(f"{time:{form}},1\n" for time in times)), **named)
        assert batch.time.tolist() == [reader.read(f"{time:{form}}") for time in times], form


def test_a_long_text_that_parquet_repeats_is_never_unpacked(tmp_path):
    texts = pl.Series(["a", "b" * 1_000_000], dtype=pl.Categorical).gather([0] + [1] * 2000)
    pl.DataFrame({"k": texts, "x": 1.0}).write_parquet(tmp_path / "p")
    assert listing(*read(tmp_path / "p", key="k")) == [("a", None, 1)] + ["bad_key"] * 2000


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("x,y\n", {}, "no rows"),
        ("1,2.5\n3,4.5\n", {}, "no header"),
        ("flow,y\n1,2\n", {"features": ["flwo"]}, "Did you mean 'flow'"),
        ("x,x\n1,2\n", {}, "2 columns named 'x'"),
        (gzip.compress(CLEAN.encode())[:-20], {}, "cannot read"),
        (b"PAR1 and no more", {}, "as Parquet"),
        (b"PK\3\4 and no more", {}, "as an xlsx"),
        (bytes(range(256)) + bytes(200), {}, "is not CSV|no numeric|no rows"),
        ("9" * 2_000_000, {}, "first line is longer"),
        (json.dumps({"data": RECORDS}), {}, "records.rows"),
        (json.dumps(RECORDS)[:-9], {}, "record 5 is not JSON"),
        ("x,y,z\n" + "1,2,3\n" * 3 + "y,x,z\n2,1,3\n", {}, "second header"),
    ],
    ids=range(13),
)
def test_a_file_that_cannot_be_read_says_why(save, content, options, message):
    with pytest.raises(MonitorError, match=message):
        read(save(content), **options)


def test_no_damage_crashes_a_reader(save):
    forms = [each if isinstance(each, bytes) else each.encode() for each in FORMS.values()]
    insert = st.binary(max_size=4) | st.text(',;"\n\t-.0[]{} #', max_size=4).map(str.encode)

    @settings(derandomize=True, max_examples=300, deadline=None, database=None)
    @given(
        st.sampled_from(forms), st.integers(0, 350), insert, st.integers(0, 400), st.sampled_from([NAMED, {}])
    )
    def check(content, at, new, cut, options):
        try:
            batches = read(save(content[:at] + new + content[at + cut :]), **options)
        except MonitorError:
            return
        assert sum(batch.weight.sum() for batch in batches) == len({p for b in batches for p in b.position})

    check()
