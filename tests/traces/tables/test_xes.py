"""XES files."""

import gzip
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import outlines, saved

from npl_tf import InputError, Log, op


def named(tag, name, inside=""):
    return f'<{tag}><string key="concept:name" value={quoteattr(name)}/>{inside}</{tag}>\n'


def event(name, hour):
    return named("event", name, f'<date key="time:timestamp" value="2026-01-01T{hour}:00:00Z"/>')


LOG = (
    '<?xml version="1.0" encoding="UTF-8"?>\n<log xmlns="http://www.xes-standard.org/">\n'
    + named("global", "__INVALID__")
    + named("trace", "007", event("bé", 11) + event("a", 10))
    + "</log>"
)


def test_plain_or_gzipped_in_any_encoding(tmp_path):
    (tmp_path / "log.xes.gz").write_bytes(gzip.compress(LOG.encode()))
    declared = saved(tmp_path, LOG.replace("UTF-8", "windows-1252"), "b.xes", "cp1252")
    for file in (saved(tmp_path, "\ufeff" + LOG, "a.xes"), declared, tmp_path / "log.xes.gz"):
        assert outlines(file) == {"007": "a bé"}
    undeclared = saved(tmp_path, LOG, "c.xes", "cp1252")
    with pytest.raises(InputError, match="--encoding"):
        outlines(undeclared)
    assert outlines(undeclared, encoding="cp1252") == {"007": "a bé"}


def test_every_attribute_is_a_column(tmp_path):
    nested = '<int key="n" value="3"><string key="concept:name" value="inner"/></int>'
    text = named("trace", "t", named("event", "a", nested) + '<boolean key="vip" value="true"/>')
    file = saved(tmp_path, f"<log>{text}</log>", "log.xes")
    assert outlines(file, args=["n", "n.concept:name", "case:vip"]) == {"t": "a(3, inner, True)"}


def test_traces_stay_apart_and_an_empty_one_is_counted(tmp_path):
    traces = [named("trace", name, event("a", 10)) for name in ("t", "t", "")]
    file = saved(tmp_path, f"<log>{''.join(traces)}<trace/></log>", "log.xes")
    with pytest.warns(UserWarning) as warned:
        assert outlines(file) == {"t": "a", "t (2)": "a", "(1)": "a"}
    assert "1 trace(s) have no event" in str(warned[-1].message)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE log [<!ENTITY a "x">]><log>&a;</log>', "line 1: .*entities are not expanded"),
        (LOG[:-20], "not well-formed XML .*line 5"),
        ("", "not well-formed XML"),
        ("<html/>", "begins with <log>"),
        ("<log/>", "has no events"),
        (f"<log>{event('a', 10)}</log>", "<event> must be directly within <trace>"),
        ("<log>" + "<list>" * 40, "deeper than the limit of 32"),
        ('<log a="' + "x" * 2**23, "a tag is longer than the limit"),
        (LOG.replace("T10", "T99"), "line 5: the time"),
        (LOG.replace("time:timestamp", "concept:name"), "line 4: .* given twice"),
    ],
    ids=range(10),
)
def test_bad_input_names_its_cause(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        outlines(saved(tmp_path, text, "log.xes"))


words = st.text("a<>&\"' é\n", max_size=4).map(lambda text: f"x{text}x")


@given(st.dictionaries(words, st.lists(words, min_size=1, max_size=4), min_size=1, max_size=4))
def test_any_log_reads_back(tmp_path_factory, cases):
    traces = (named("trace", k, "".join(event(n, 10) for n in v)) for k, v in cases.items())
    log = Log(saved(tmp_path_factory.getbasetemp(), f"<log>{''.join(traces)}</log>", "log.xes"))
    expected = [(name, list(map(op, events))) for name, events in cases.items()]
    assert [(trace.extras["id"], trace.operations) for trace in log] == expected
