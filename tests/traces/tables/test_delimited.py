"""CSV and TSV files as people save them, and other tables."""

import csv
import datetime
import gzip
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import outlines, saved

import npl_tf
from npl_tf import InputError, Log, op
from npl_tf.traces.tables import delimited, table

CLEAN = "case,activity,time\nNA,pack,2\n007,ship,5\nNA,pick,1\n7,pick,3\n007,pick,4\n7,=pack,3\n"
EXPECTED = {"NA": "pick pack", "007": "pick ship", "7": "pick =pack"}
FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n \n"),
    "title": "Activity,,\nOrders; March; all of them\n\n" + CLEAN,
    "spelling": CLEAN.replace("case,activity,time", " Case ID ,ACTIVITY,Time\xa0"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "no last line end": CLEAN.strip(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_files_result(form, tmp_path):
    assert list(outlines(saved(tmp_path, FORMS[form])).items()) == list(EXPECTED.items())


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "the file is empty"),
        ("case,activity\n,\n", {}, "has no events"),
        ("a;b\n1;2\n", {}, "row 1: name the column of operations with --op; .* 'a', 'b'"),
        (CLEAN, {"case": "order"}, "no column 'order' for --case; .* 'case', 'activity', 'time'"),
        (CLEAN, {"calls": ["task"]}, "no column 'task' for --call"),
        (CLEAN, {"instances": ["time"]}, "each --instance needs a --call"),
        (CLEAN, {"nested": True}, "name it with --lifecycle"),
        (CLEAN, {"encoding": "klingon"}, "no text encoding 'klingon'"),
        ("op,op\na,b\n", {}, "2 columns are called 'op'"),
        ('Title\ncase,op\n\n"a\nb",x\n,y\n', {}, "row 5: 'case' is empty"),
        ("case,op\na,x\na\n", {}, "row 3: 'op' is empty"),
        ("case,op\na,x\na,y,z\n", {}, "row 3: 3 cells, but the header in row 1 has 2"),
        ('case,op\na,x\na,"y\nb,z\n', {}, "row 3: .*each quote is closed"),
        ("case,op\na,x\ncase,op\nb,y\n", {}, "row 3: the header is repeated"),
        ("op\n" + "x" * 200_000, {}, r"row 2: field larger than field limit \(131072\)"),
        ('op,v\na,1\nb,"1,5"\n', {"obs": "v"}, "row 3: '1,5' in 'v' .* add --decimal"),
        ("op;v\na;1\nb;1.234\n", {"obs": "v"}, "row 3: '1.234' in 'v' .* add --decimal"),
    ],
    ids=range(17),
)
def test_bad_input_names_its_cause(text, options, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        outlines(saved(tmp_path, text), **options)


@pytest.mark.parametrize("encoding", ["cp1255", "utf-16", "utf-16-le"])
def test_another_encoding_needs_its_name(encoding, tmp_path):
    file = saved(tmp_path, "case,op\na,שלום\n", encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        outlines(file)
    assert outlines(file, encoding=encoding) == {"a": "שלום"}


@pytest.mark.parametrize(
    ("module", "limit"),
    [(table, "MAX_ROWS"), (table, "MAX_COLUMNS"), (table, "MAX_CELLS"), (delimited, "MAX_BYTES")],
)
def test_sizes_have_limits(module, limit, tmp_path, monkeypatch):
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert outlines(tmp_path / "log.csv.gz") == EXPECTED
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="over the limit"):
        outlines(tmp_path / "log.csv.gz")


def test_without_a_case_or_a_time_the_file_is_one_trace_in_its_order(tmp_path):
    expected = {None: "pack ship pick pick pick =pack"}
    assert outlines(saved(tmp_path, CLEAN), case="", time="") == expected
    assert outlines(saved(tmp_path, "op\na\nb\n")) == {None: "a b"}


def test_each_cell_has_a_type_of_its_own():
    cells = ["3.0", "007", "-1.5", "TRUE", "", "NA", "12e3", "1e+999", "'=x"]
    cells += ["\N{MINUS SIGN}2", "\N{FULLWIDTH DIGIT TWO}", "2²"]
    with pytest.warns(UserWarning, match="row 2: '007' in 'v' is read as text"):
        (trace,) = Log({"op": ["a"] * len(cells), "v": cells}, args="v")
    values = [3, "007", -1.5, True, None, "NA", "12e3", "1e+999", "=x", -2, 2, "2²"]
    assert repr(trace.operations) == repr([op("a", value) for value in values])


@pytest.mark.parametrize("cell", ["$-12.75", "(12.75)", "12.75-", "5%", "5 kg", "1 000"])
def test_a_number_that_is_read_as_text_gets_a_warning(cell):
    with pytest.warns(UserWarning, match="row 1: .* is read as text"):
        Log({"op": ["a"], "v": [cell]}, obs="v")


def test_a_row_of_standard_names_does_not_pass_for_the_header(tmp_path):
    assert outlines(saved(tmp_path, "what,note\ntime,case\n"), op="what") == {None: "time"}


@pytest.mark.parametrize(("mark", "values"), [(",", [1.234, 1234]), (".", [1234, 1.234])])
def test_the_decimal_mark_settles_a_number(mark, values):
    (trace,) = Log({"op": ["a", "a"], "v": ["1,234", "1.234"]}, args="v", decimal=mark)
    assert trace.operations == [op("a", value) for value in values]


def test_obs_is_seen_before_its_operation_unless_the_user_says_after():
    frame = {"op": ["a", "b"], "Door": ["shut", "open"]}
    seen = [{"door": "shut"}, {"door": "open"}]
    assert next(iter(Log(frame, obs="door"))).observations == [*seen, {}]
    assert next(iter(Log(frame, obs="door", obs_seen="after"))).observations == [{}, *seen]


def test_parquet_and_frames_keep_their_types(tmp_path):
    moment = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    frame = pa.table(
        {
            "case": [7, 7],
            "op": pa.array(["b", "a"]).dictionary_encode(),
            "time": pa.array([moment.replace(microsecond=1), moment], pa.timestamp("us", "CET")),
            "pos": [{"x": float("nan"), "v": [1, 2]}, {"x": 0.5, "v": [3, 4]}],
        }
    )
    pq.write_table(frame, tmp_path / "log.parquet")
    for source in (frame, frame.to_reader(), tmp_path / "log.parquet"):
        (trace,) = npl_tf.read_traces(source, obs=["pos.x", "pos.v"])
        assert (trace.extras, trace.operations) == ({"id": "7"}, [op("a"), op("b")])
        expected = [{"pos.x": 0.5, "pos.v": [3, 4]}, {"pos.x": None, "pos.v": [1, 2]}, {}]
        assert trace.observations == expected
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        Log(saved(tmp_path, CLEAN, "other.parquet"))


def test_categories_as_polars_holds_them_are_plain_text():
    names = pa.DictionaryArray.from_arrays([1, 0], pa.array(["a", "b"], pa.string_view()))
    assert outlines(pa.table({"op": names})) == {None: "b a"}


def test_a_new_log_is_read_like_the_remembered_one():
    old = {"Nr": ["1"], "What": ["a"], "time": ["13/01/2026"], "task": ["B-T"]}
    settings = Log(old, case="nr", op="what", calls="task").settings
    new = {"NR": ["2", "2"], "what": ["x", "y"], "time": ["01/02/2026", "02/01/2026"]}
    assert outlines(new, remembered=settings) == {"2": "y x"}
    assert outlines(new, remembered=settings, dates="month-first") == {"2": "x y"}
    standard = {"case": ["3"], "op": ["z"], "time": ["1"], "call_1": ["B-U"]}
    assert outlines(standard, remembered=settings) == {"3": "U[ z ]"}
    with pytest.raises(InputError, match="no column 'Nr' for --case"):
        Log({"what": ["x"], "time": ["1"]}, remembered=settings)


def test_several_files_or_a_folder_are_one_input(tmp_path):
    first = saved(tmp_path, '{"id": "j", "steps": [{"op": "x"}, {"return": true}]}', "a.jsonl")
    second = saved(tmp_path, CLEAN, "b.csv")
    saved(tmp_path, "not a log", "README.md")
    saved(tmp_path, "a spreadsheet's lock", "~$b.csv")
    assert outlines(tmp_path) == {"j": "x", **EXPECTED}
    assert list(npl_tf.read_traces(first, second)) == list(npl_tf.read_traces(tmp_path))


words = st.text('ab ,;\t"\n\r|é0', min_size=1, max_size=5).map(lambda text: f"x{text}x")


@given(
    st.lists(st.tuples(st.sampled_from(["7", "007", "NA"]), words, st.integers(0, 3)), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff", "Orders\n\n"]),
)
def test_any_rows_are_grouped_and_sorted_with_ties_in_order(
    tmp_path_factory, rows, delimiter, line_end, above
):
    text = io.StringIO()
    style = {"delimiter": delimiter, "lineterminator": line_end, "quoting": csv.QUOTE_NONNUMERIC}
    csv.writer(text, **style).writerows([("case", "op", "time"), *rows])
    expected = {case: [] for case, _, _ in rows}
    for case, name, _ in sorted(rows, key=lambda row: row[2]):
        expected[case].append(op(name))
    log = Log(saved(tmp_path_factory.getbasetemp(), above + text.getvalue()))
    assert [(t.extras["id"], t.operations) for t in log] == list(expected.items())


@given(st.text('a1,;"\n\r B-I:/', max_size=40))
def test_any_text_is_read_whole_or_refused(tmp_path_factory, text):
    file = saved(tmp_path_factory.getbasetemp(), "case,op\n" + text)
    try:
        count = sum(len(trace.operations) for trace in Log(file))
    except InputError as error:
        assert "log.csv" in str(error)
    else:
        rows = csv.reader(io.StringIO(text, newline=""))
        assert count == sum(bool("".join(row).strip()) for row in rows)
