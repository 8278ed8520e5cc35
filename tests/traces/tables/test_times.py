"""Times in the spellings that logs have, and those that must not be guessed at."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npl_tf import InputError, Log


def read(times, **options):
    """The rows' numbers in order of time, and their times."""
    (trace,) = Log({"op": list(map(str, range(len(times)))), "time": times}, **options)
    return [int(a.name) for a in trace.operations], [e["time"] for e in trace.step_extras.values()]


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("2026-03-29T09:00:00.002Z", "2026-03-29T09:00:00.001Z"),
        ("2026-03-29 09:00:00.000000002", "2026-03-29 09:00:00.000000001"),
        ("2026-03-29T06:30:00+00:00", "2026-03-29T11:00:00+05:00"),
        ("29.03.2026 06:30 GMT+0", "29.03.2026 11:00 GMT+5"),
        ("29/03/2026 09:00:00,5", "29/03/2026 09:00:00,25"),
        ("3/29/26 1:00 PM", "3/29/26 12:30 PM"),
        ("3/29/26 1:00\u202fam", "3/29/26 12:30\u202fam"),
        ("2026/02/01 9:00", "2026/01/02 9:00"),
        ("1-Feb-26", "2-Jan-26"),
        ("Sun Feb  1 09:00:00 CET 2026", "Fri Jan  2 09:00:00 CET 2026"),
        ("10:00:00", "9:59:59"),
        ("10", "9.5"),
        ("1700000000000000002", "1700000000000000001"),
    ],
)
def test_the_earlier_comes_first(later, earlier):
    assert read([later, earlier])[0] == [1, 0]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["2026-01-01", " "], "row 2: the time in 'time' is empty"),
        (["2026-01-01", "soon"], "row 2: the time 'soon'"),
        (["2026-01-01", "2026-02-30"], "row 2: the time '2026-02-30'"),
        (["2026-01-01", "2026-13-01"], "row 2: the time '2026-13-01'"),
        (["2026-01-01 09:00", "2026-01-01 25:00"], "row 2"),
        (["2026-01-01", "2026-01-02", "5"], "row 3: the time '5'"),
        (["2026-01-01", "March 2026"], "row 2"),
        (["1", "2", "#####"], "row 3: .* is not a number"),
        (["2026-01-01", "9999-12-31"], "row 2: .* not between the years"),
        (["2026-01-01 09:00Z", "2026-01-01 09:00"], "row 2: .* has no zone, but the first has"),
        (["2026-01-01 09:00 EST", "2026-01-01 09:00 PST"], "row 2: .* the zone PST"),
        (["01 02 2026", "02 01 2026"], "row 2: .*--dates day-first or"),
        (["010226 09:00"], "row 1: .*--time-format"),
        (["2026-01-01 09:00", "10:00"], "row 2: .* has no date"),
        (["13/01/2026", "14/01/2026", "01/15/2026"], "row 3: .* day-first"),
        (["01/02/2026", "02/01/2026"], "row 2: .*--dates day-first or --dates month-first"),
    ],
)
def test_a_bad_time_names_its_row(times, cause):
    with pytest.raises(InputError, match=cause):
        read(times)


def test_an_option_settles_the_order_of_a_date():
    times = ["01/02/03", "02/01/03", "03/01/01"]
    days = ["2001-01-03", "2003-01-02", "2003-02-01"]
    assert read(times, dates="day-first")[1] == [f"{day} 00:00:00" for day in days]
    assert read(times, dates="month-first")[0] == [2, 0, 1]
    assert read(times, dates="year-first")[0] == [0, 1, 2]
    assert read(["01022026", "02012026"], time_format="%d%m%Y")[0] == [1, 0]


def test_a_doubt_that_changes_no_order_is_left_open():
    assert read(["01/03/2026", "01/02/2026"]) == ([1, 0], ["01/02/2026", "01/03/2026"])


SPELLINGS = {
    "%Y-%m-%dT%H:%M:%S.%f": None,
    "%Y/%m/%d %H:%M:%S.%f": None,
    "%d %B %Y, %H:%M:%S.%f": None,
    "%d.%m.%Y %H:%M:%S,%f": "day-first",
    "%m/%d/%Y %I:%M:%S.%f %p": "month-first",
}
moments = st.datetimes(datetime.datetime(1990, 1, 1), datetime.datetime(2040, 1, 1))
zones = st.integers(-24, 24).map(lambda n: datetime.timezone(datetime.timedelta(minutes=30 * n)))


@given(
    st.lists(st.tuples(moments, zones), min_size=1, max_size=5),
    st.sampled_from(list(SPELLINGS)),
    st.booleans(),
)
def test_any_moment_is_read_back(pairs, spelling, has_zone):
    times = [moment.replace(tzinfo=zone if has_zone else None) for moment, zone in pairs]
    cells = [time.strftime(spelling + " %z" * has_zone) for time in times]
    assert list(
        map(datetime.datetime.fromisoformat, read(cells, dates=SPELLINGS[spelling])[1])
    ) == (sorted(times))
