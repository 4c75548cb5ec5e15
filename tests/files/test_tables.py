import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simhitch import Choice, InputError, Integer, MendWarning, Real
from simhitch.files.tables import read_table

CLEAN = "id,cA,T\n1,0.5,1250.5\n2,-0.25,60\n"


@pytest.fixture
def read(tmp_path):
    def read(content, expected=("cA", "T"), **limits):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, expected, **limits)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " ,  "),
        CLEAN.replace(",", "  "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.swapcase(),
        "Starts for T and cA, June\n\nsep=,\n" + CLEAN.replace("\n", "\n,,\n\n"),
        "id;cA;T\n1;0,5;1.250,5\n2;-0,25;60\n",
        "id;cA;T\n1;0,500;1 250,500\n2;\u22122,5E-01;60\n",
        'id,cA,T\n1,.5,"1,250.5"\n2,"-0.25",+60\n',
        "Größe;cA [kmol/m³];T (°C)\r\n1;0,5;1250,5\r\n2;-0,25;60\r\n".encode("cp1252"),
        "# cA,T\n0.5,1250.5\n# a remark\n-0.25,60\n",
        "T,cA\n1250.5,0.5\nT,cA\n60,-0.25",
        "id,cA,T\n-,kmol/m3,°C\n1,0.5,1250.5\n2,-0.25,60\n",
        "t,cA,T\n9,0.5,1250.5\n9,-0.25,60\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    table = read(content)
    assert table.values("cA", Real(unit="kmol/m3")).tolist() == [0.5, -0.25]
    assert table.values("T", Real(unit="degC")).tolist() == [1250.5, 60]


def test_one_column_with_decimal_commas_is_not_taken_for_two(read):
    assert read("T\n1,5\n2,25\n").numbers("T").tolist() == [1.5, 2.25]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("cA,T\n", "no rows below its header"),
        ("Title\n\ncA,T\n1,2\n3,\n", "row 5: the cell of 'T' is empty"),
        ("cA,T\n1,2\n3\n", "row 3: the cell of 'T' is empty"),
        ("cA,T\n1,#N/A\n", "row 2: 'T' is '#N/A', not a finite number"),
        ("cA,T\n1,nan\n", "row 2: 'T' is 'nan', not a finite number"),
        ("cA,T\n1,1e999\n", "not a finite number"),
        ("cA,T\n0,5,1,5\n", "row 2: it has 4 cells, and the header has 2"),
        ("cA;T\n1;1,234\n", "row 2: 'T' is '1,234', which could be 1.234 or 1234"),
        ("cA,T,T\n1,2,3\n", "columns 2 and 3 could both be 'T'"),
        ("cA,T (K)\n1,300\n", r"column 'T \(K\)' must be in °C"),
        ("cA,T\n-,K\n1,300\n", r"column 'T \(K\)' must be in °C"),
        ("cA,T\nn/a,n/a\n1,2\n", "row 2: 'T' is 'n/a'"),
        ("cA,TT\n1,2\n", "no column 'T'; is 'TT' a misspelling"),
        ("x,y\n1,2\n", "no column 'cA' or 'T'; its header is 'x, y'"),
        ("id,cA,T\n1,2,3\nTotal,2,3\n", "row 3: 'Total' sums up the other rows"),
        ("id,cA,T\n1,2,3\nLine A total,2,3\n2,2,3\n", "row 3: 'Line A total' sums up"),
        ("id,cA,T\na,2,3\nAverage,2,3\nMin,2,3\nMax,2,3\n", "row 3: 'Average' sums up"),
        (",id,cA,T\n0,a,2,3\n1,Std. dev.,0,0\n", "row 3: 'Std. dev.' sums up"),
        ('cA,T,note\n1,2,"stuck\n3,4,\n5,6,\n', r"row 2: a quote \(\"\) is not closed"),
        ('cA,T,note\n1,2,ok\n1,2,"\n3,4,"\n5,6,\n', "row 3: a quote"),
        ('note,cA,T\n",1,2\n",3,4\n,5,6\n', "row 2: a quote"),
        pytest.param('cA,T,x\n1,2,\n1,2,"\n' + "3,4,\n" * 30_000, "row 3: a quote", id="long"),
        ("T,cA\n1,2\n#####,3\n", "row 3: 'T' is '#####'"),
        ("id,cA,T\na,,\nb,1,2\n", "row 2: the cell of 'T' is empty"),
        ("t,Temp,cA\n0,50,1\n", "no column 'T', but has 't' and 'Temp'"),
        ("cA,T\n-,%\n1,30\n", r"column 'T \(%\)' must be in °C"),
        ("cA,T\n1,30%\n", "row 2: 'T' is '30%', but must be in °C"),
    ],
)
def test_a_fault_is_named_with_its_row(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content).values("T", Real(unit="°C"))


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("cA,T\n1,5\n# 2,9\n3,6\n", "row 3: it begins with #, so it is left out"),
        ("7,9\ncA,T\n1,5\n3,6\n", "rows above the header in row 2 hold numbers"),
        ("cA,T\nFailed,Failed\n1,5\n3,6\n", "row 2: it holds no number, so it is read as units"),
        ("case,cA,T\nmin,1,5\nmean,3,6\n", "row 2: 'min' is read as data"),
        ("ca,t\n1,5\n3,6\n", "column 't' is read as 'T'"),
    ],
)
def test_a_guess_comes_with_a_note(read, content, note):
    with pytest.warns(MendWarning, match=note):
        assert read(content).numbers("T").tolist() == [5, 6]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "content",
    [
        "batch,cA,T\n# 1,1,5\n#2,3,6\n",
        "cA,T,note\n1,5\ncA,T,note\n3,6,x\n",
        'cA,T,note\n1,5,"checked, twice\nby Ann, at 8 pm"\n3,6,5" pipe\n',
        "Interval,60\ncA,T\nmol/l,K\n1,5\n3,6\n",
    ],
)
def test_rows_that_look_odd_are_kept(read, content):
    assert read(content, units=["K"]).numbers("T").tolist() == [5, 6]


@pytest.mark.parametrize(
    ("given", "declared", "is_same"),
    [
        ("MW", "mW", False),
        ("Mm", "mm", False),
        ("ms", "m/s", False),
        ("m-1", "m1", False),
        ("$", "€", False),
        ("°", "rad", False),
        ("l/min", "L / min", True),
        ("m^3/h", "m³/h", True),
        ("Deg C", "℃", True),
        ("N·m", "N-m", True),
        ("deg", "°", True),
        ("percent", "%", True),
    ],
)
def test_units_keep_their_case_and_meaning(read, given, declared, is_same):
    table = read(f"cA,T [{given}]\n1,2\n")
    if is_same:
        assert table.values("T", Real(unit=declared)).tolist() == [2]
    else:
        with pytest.raises(InputError, match="must be in"):
            table.values("T", Real(unit=declared))


def test_percent_is_a_fraction_unless_the_field_is_in_percent(read):
    table = read("cA;T\n1;50%\n2;12,3 %\n")
    assert table.values("T", Real(0, 1)).tolist() == table.numbers("T").tolist() == [0.5, 0.123]
    for field in (Real(unit="%"), Real(0, 100)):
        assert table.values("T", field).tolist() == [50, 12.3]
    with pytest.warns(MendWarning, match="'50%', which is read as 0.5"):
        table.values("T", Real())


def test_one_column_is_never_two_fields(read):
    with pytest.raises(InputError, match=r"'dp' could be 'dP\+' or 'dP-'"):
        read("dp\n1\n", ["dP+", "dP-"]).numbers("dP+")


def test_arrays_whole_numbers_and_choices(read):
    names = ["x[0]", "x[1]", "n", "mode"]
    table = read("x_0,X[1],n,mode\n1,2,3.0,Fast\n3,4,4.5,1\n", names)
    assert table.values("x", Real(shape=(2,))).tolist() == [[1, 2], [3, 4]]
    assert table.values("mode", Choice(2, first=1, names=("slow", "fast"))).tolist() == [2, 1]
    with pytest.raises(InputError, match=r"row 3: 'n' is 4\.5, but must be a whole number"):
        table.values("n", Integer())
    with pytest.raises(InputError, match="row 2: unknown mode 'Fast'; did you mean 'faster'"):
        table.values("mode", Choice(2, names=("slow", "faster")))


def test_words_may_stand_for_numbers(read):
    table = read("cA,T\n1,None\n2,\n3,4\n")
    assert table.numbers("T", {"none": math.inf, "": 0}).tolist() == [math.inf, 0, 4]


def test_what_is_no_table_is_refused(read, tmp_path):
    with pytest.raises(InputError, match="larger than the limit"):
        read(CLEAN, most_bytes=10)
    with pytest.raises(InputError, match=r"did you mean .*table\.csv"):
        read_table(tmp_path / "tabel.csv", ["T"])
    (tmp_path / "book.xlsx").write_bytes(b"PK")
    with pytest.raises(InputError, match="save its sheet as CSV"):
        read_table(tmp_path / "book.xlsx", ["T"])


@given(
    st.lists(st.tuples(st.floats(-999, 999), st.floats(-1, 1)), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([[], ["Kessel für März"], ["", "Export", ""]]),
)
def test_numbers_read_the_same_however_they_are_saved(
    tmp_path_factory, rows, marks, encoding, newline, title
):
    delimiter, decimal = marks
    cells = [[f"{each:.4f}" for each in row] for row in rows]
    body = [delimiter.join(row).replace(".", decimal) for row in [["LEVEL", "Flow"], *cells]]
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_bytes(newline.join([*title, *body, "", ""]).encode(encoding))
    table = read_table(path, ["level", "flow"])
    assert table.numbers("level").tolist() == [float(level) for level, _ in cells]
    assert table.numbers("flow").tolist() == [float(flow) for _, flow in cells]


@given(st.binary(max_size=40) | st.text('level1.,;"\n\t-', max_size=40).map(str.encode))
def test_any_bytes_give_numbers_or_a_clear_error(tmp_path_factory, content):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_bytes(b"level\n" + content)
    try:
        numbers = read_table(path, ["level"]).numbers("level")
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert np.isfinite(numbers).all()
