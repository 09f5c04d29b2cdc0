import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rooflight.analysis.analyse import analyse
from rooflight.errors import RooflightError
from rooflight.experiments.import_trace.trace import import_trace

HEADINGS = ["Op Name", "OP Type", "Task Duration(us)", "Task Wait Time(us)", "Input Shapes", "Input Data Types"]
HEADINGS += ["Input Formats", "Output Shapes", "Output Data Types"]


def synthetic_rows(product="1200.500\t", total="4.250", wait="0.5"):
    return [
        [
            "proj",
            "MatMulV2",
            product,
            wait,
            '"32,64;2,4,16,16"',
            "FLOAT16;FLOAT16",
            "ND;FRACTAL_NZ",
            '"32,32"',
            "FLOAT16",
        ],
        ["bias", "Add", total, "N/A", '"32,32;"', "DT_BF16;DT_BF16", "ND;ND", '"32,32"', "DT_BF16"],
    ]


def as_csv(rows, headings=HEADINGS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([headings, *rows])
    return text.getvalue()


def imported(folder, text, encoding="utf-8"):
    (folder / "op_summary.csv").write_bytes(text.encode(encoding))
    return import_trace(folder / "op_summary.csv")


def times_us(run):
    return {kernel.name: [round(ms * 1000, 3) for ms in kernel.samples_ms] for kernel in run.kernels}


PLAIN = as_csv(synthetic_rows())


def test_tasks_become_kernels_with_device_times_and_costs(tmp_path):
    run = imported(tmp_path, PLAIN)
    assert {(kernel.provider, kernel.timing) for kernel in run.kernels} == {("cann", "device")}
    assert [tensor.shape for tensor in run.kernels[0].inputs] == [(32, 64), (2, 4, 16, 16)]
    results = analyse(run).kernels
    assert [result.bytes for result in results] == [2 * (2048 + 2048 + 1024), 2 * (1024 + 1 + 1024)]
    assert [result.flops for result in results] == [2 * 32 * 32 * 64, 1024]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN, "utf-8-sig"),
        (as_csv(synthetic_rows(), delimiter="\t"), "utf-16"),
        (as_csv(synthetic_rows("1200,5", "4,25", "0,5"), delimiter=";"), "cp1252"),
        (as_csv(synthetic_rows("1.200,500", "4,250", "0.5"), delimiter=";"), "utf-8"),
        (as_csv(synthetic_rows("1\u00a0200,5", "4,25", "0"), quoting=csv.QUOTE_ALL), "cp1252"),
        (as_csv(synthetic_rows("1,200.50", "4.25E+00")), "utf-8"),
        ("sep=,\nMy run,,\n\n" + PLAIN + ",,\nTotal,,1204.75\n", "utf-8"),
        (as_csv([row[::-1] for row in synthetic_rows()], [each.upper() for each in HEADINGS[::-1]]), "utf-8"),
        (as_csv(synthetic_rows("1.2005", "0.00425")).replace("Duration(us)", "Duration (ms)"), "utf-8"),
        (as_csv(synthetic_rows(), lineterminator="\r"), "utf-8"),
    ],
    ids=lambda _: "",
)
def test_a_spreadsheets_copy_gives_the_same_times(tmp_path, text, encoding):
    assert times_us(imported(tmp_path, text, encoding)) == {"proj": [1200.5], "bias": [4.25]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (as_csv(synthetic_rows("1,200", "4", "0"), delimiter=";"), "line 2: '1,200' is ambiguous"),
        (as_csv(synthetic_rows(total="fast")), "line 3: 'fast' is not a duration"),
        (as_csv(synthetic_rows(total="-4")), "line 3: '-4' is not a duration"),
        (PLAIN.replace("4.250", "4,250"), "line 3, has more cells"),
        (PLAIN.replace("Task Duration", "Total Time"), "lacks one of the columns"),
        (as_csv([]), "no ops"),
    ],
    ids=lambda _: "",
)
def test_what_is_unclear_is_named_and_not_guessed(tmp_path, text, cause):
    with pytest.raises(RooflightError, match=cause):
        imported(tmp_path, text)


def test_repeats_of_the_whole_list_are_inferences_and_others_are_calls(tmp_path):
    twice = synthetic_rows("10", "1") + synthetic_rows("20", "N/A")
    assert times_us(imported(tmp_path, as_csv(twice))) == {"proj": [10, 20], "bias": [1]}
    run = imported(tmp_path, as_csv(twice[:3]))
    assert (times_us(run)["proj"], run.kernels[0].calls) == ([30], 2)
    assert run.warnings[0].code == "msprof-no-repeats"


def test_a_row_that_was_cut_short_is_left_out(tmp_path):
    run = imported(tmp_path, PLAIN[: PLAIN.index("4.250") + 1])
    assert list(times_us(run)) == ["proj"]
    assert run.warnings[0].code == "trace-truncated"


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(PLAIN)), st.text('",;.\n\0-e9é ', max_size=3)), min_size=1, max_size=3))
def test_a_mutated_table_is_read_or_refused(tmp_path_factory, changes):
    text = PLAIN
    for at, patch in changes:
        text = text[:at] + patch + text[at + 1 :]
    try:
        run = imported(tmp_path_factory.getbasetemp(), text)
    except RooflightError:
        return
    assert all(result.time_ms is None or result.time_ms >= 0 for result in analyse(run).kernels)


@pytest.mark.parametrize(
    ("name", "encoding"), [("投影层", "gbk"), ("投影层", "utf-8"), ("葛锻撅茧", "utf-8"), ("projeté", "cp1252")]
)
def test_names_survive_the_encodings_that_windows_writes(tmp_path, name, encoding):
    assert list(times_us(imported(tmp_path, PLAIN.replace("proj", name), encoding))) == [name, "bias"]


def test_a_binary_file_is_refused(tmp_path):
    with pytest.raises(RooflightError) as raised:
        imported(tmp_path, "".join(map(chr, range(255))), "latin-1")
    assert raised.value.code == "trace-not-text"
