"""Files as they are published: encodings, archives, aligned columns, folders of parts and named splits."""

import gzip
import tempfile
import zipfile

import numpy as np
import pyarrow.csv
import pytest
import torch
from scipy import sparse

from alphatune.data.readers import read_source, workbooks
from alphatune.data.table import Reading
from alphatune.errors import InputError
from alphatune.proposal.split import split
from alphatune.serving.prediction import prepare_inputs
from alphatune.terms import MemberConfig
from tests.data.consortium import agreed, hold, patients, refusal, whole
from tests.data.test_reading import CLEAN, assert_reads_as_clean, saved, text


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("✓", "utf-8"), ("≥65", "utf-8"), ("Łódź", "utf-16"), ("é", "utf-32"), ("ÄÖÜ", "cp1252")],
)
def test_a_small_file_is_read_in_its_own_encoding(word, encoding, tmp_path):
    path = saved(tmp_path, ("a,label\n" + f"{word},0\n{word},1\n" * 10).encode(encoding))
    profile = hold(path).profile
    assert profile.columns["a"].categories == (word.casefold(),)


def test_the_owner_of_a_file_that_is_not_unicode_is_shown_how_a_word_was_read(tmp_path, caplog):
    for written, stated in (("utf-8", None), ("cp1251", "cp1251"), ("cp1251", None)):
        assert not caplog.text
        read_source(
            saved(tmp_path, "city,label\nМосква,0\n".encode(written)), Reading("label", encoding=stated)
        )
    assert "is read as cp1252, which gives 'Ìîñêâà'" in caplog.text


def test_under_privacy_no_encoding_is_guessed(tmp_path):
    def cities(written, **keys):
        path = saved(tmp_path, "city,label\nZürich,0\n".encode(written))
        return read_source(path, Reading("label", rows_apart=True, **keys)).frame.city.tolist()

    assert cities("utf-8-sig") == cities("utf-16") == cities("cp1252", encoding="cp1252") == ["Zürich"]
    with pytest.raises(InputError, match="Check the member's `encoding`"):
        cities("cp1252")


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "csv.zip", "CSV.GZ"])
def test_a_compressed_file_reads_as_the_plain_one(suffix, tmp_path):
    CLEAN.to_csv(tmp_path / f"a.{suffix}", index=False)
    assert_reads_as_clean(tmp_path / f"a.{suffix}")


def test_a_zip_file_is_read_if_it_holds_one_file_of_any_format(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("data/rows.parquet", CLEAN.to_parquet())
        archive.writestr("__MACOSX/data/._rows.parquet", "x")
    assert_reads_as_clean(path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("more.csv", text())
    assert "holds 2 files ('data/rows.parquet', 'more.csv') and not one. Unpack it" in refusal(path)


def test_a_download_that_was_cut_short_is_refused(tmp_path):
    path = saved(tmp_path, gzip.compress(text().encode())[:-40], "a.csv.gz")
    assert "a.csv.gz: it cannot be read as a .gz file" in refusal(path)


@pytest.mark.parametrize("delimiter", [" ", None])
@pytest.mark.parametrize("header", [True, False])
def test_columns_lined_up_with_spaces_are_read(delimiter, header, tmp_path):
    frame = patients().drop(columns="city")
    path = saved(tmp_path, frame.to_string(index=False, header=header))
    found = hold(MemberConfig(data=path, delimiter=delimiter), columns=None if header else list(frame))
    assert found.profile.fingerprint == hold(frame).profile.fingerprint


@pytest.mark.parametrize("delimiter", [" ", "::", "§"])
def test_any_separator_keeps_empty_and_quoted_cells(delimiter, tmp_path):
    content = text(sep=" ") if delimiter == " " else text(sep="~").replace("~", delimiter)
    assert_reads_as_clean(MemberConfig(data=saved(tmp_path, content), delimiter=delimiter))


def test_a_folder_from_spark_is_one_table(tmp_path):
    for folder in ("parquet", "csv"):
        (tmp_path / folder).mkdir()
        for stray in ("_SUCCESS", ".part-00000.crc"):
            (tmp_path / folder / stray).touch()
    for number, part in enumerate([CLEAN[:25], CLEAN[25:]]):
        part.to_parquet(tmp_path / f"parquet/part-0000{number}.snappy.parquet", index=False)
        part.to_csv(tmp_path / f"csv/part-0000{number}.csv", index=False)
    assert_reads_as_clean(tmp_path / "parquet")
    assert_reads_as_clean(tmp_path / "csv")


def test_a_partitioned_folder_gives_its_rows_the_partitions_column(tmp_path):
    patients().to_parquet(tmp_path / "a", partition_cols=["city"])
    columns = hold(tmp_path / "a").profile.columns
    assert columns["city"].categories == hold(patients()).profile.columns["city"].categories


def test_files_of_splits_are_not_merged_into_one_table(tmp_path):
    for name in ("train", "test"):
        CLEAN.to_parquet(tmp_path / f"{name}-00000-of-00001.parquet")
    assert "its files are splits" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("names", "sizes"),
    [
        (("{}_images", "{}_labels"), {"train": 30, "val": 8, "test": 6}),
        (("x_{}", "y_{}"), {"train": 40, "test": 6}),
    ],
)
def test_an_npz_keeps_the_splits_that_it_names(names, sizes, tmp_path):
    arrays = {}
    for part, rows in sizes.items():
        arrays[names[0].format(part)] = np.full((rows, 4, 4), 255 * (part == "test"), np.uint8)
        arrays[names[1].format(part)] = np.arange(rows)[:, None] % 2
    np.savez(tmp_path / "a.npz", **arrays)
    market = agreed(tmp_path / "a.npz")
    counts = market.profiles["a"].rows
    assert counts.test == sizes["test"]
    assert counts.validation == sizes.get("val", sizes["train"] - counts.train)
    assert counts.train + counts.validation + counts.test == sum(sizes.values())
    assert market.inputs(split="test").min() > market.inputs().max()
    assert len(prepare_inputs(tmp_path / "a.npz", market.schema)) == sum(sizes.values())


def test_rows_without_a_label_are_left_out_on_request_and_counted():
    frame = patients().astype({"label": object})
    frame.loc[[4, 9], "label"] = None, "NA"
    assert '`task.missing_labels = "skip"`' in refusal(frame)
    member = hold(frame, missing_labels="skip")
    assert member.profile == hold(frame.drop([4, 9])).profile
    assert member.warnings == (
        "member a, data: 2 of 60 rows have no label and are left out. The first is row 5.",
    )


def test_tensors_stay_with_their_labels_when_rows_are_left_out():
    labels = np.where(np.arange(12) % 3, np.arange(12), np.nan)
    market = agreed(whole((torch.arange(12.0)[:, None], labels)), kind="regression", missing_labels="skip")
    assert market.inputs()[:, 0].tolist() == [1, 2, 4, 5, 7, 8, 10, 11]


def test_other_usual_files_and_arrays_are_read(tmp_path):
    CLEAN.to_json(tmp_path / "list.json", orient="records", indent=2, date_format="iso")
    CLEAN.to_feather(tmp_path / "a.feather")
    for source in (*tmp_path.iterdir(), pyarrow.table(CLEAN), CLEAN.to_dict("records")):
        assert_reads_as_clean(source)
    matrix, labels = np.eye(20)[:, :5], np.arange(20) % 2
    np.savez(tmp_path / "a.npz", matrix, labels)
    for source in (tmp_path / "a.npz", (sparse.csr_matrix(matrix), labels)):
        assert hold(source).profile == hold((matrix, labels)).profile


def test_json_by_column_is_refused_with_the_way_to_save_it(tmp_path):
    patients().to_json(tmp_path / "a.json")
    assert 'orient="records"' in refusal(tmp_path / "a.json")


def test_a_lone_column_to_predict_is_not_cut_at_its_commas_or_spaces(tmp_path):
    market = agreed(whole(patients()[["city", "label"]]))
    path = saved(tmp_path, "city\n" + "\n".join(patients().city))
    assert torch.equal(prepare_inputs(path, market.schema).take(slice(None)), market.inputs())


def test_a_huge_cell_is_named_by_its_own_row(tmp_path):
    frame = patients().astype(object)
    frame.loc[3, "age"] = "x" * 3_000_000
    message = refusal(saved(tmp_path, text(frame)))
    assert "row 5: column 'age' has 'xxx" in message
    assert len(message) < 500


def test_reading_needs_no_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert_reads_as_clean(saved(tmp_path, gzip.compress(text().encode()), "a.csv.gz"))


@pytest.mark.parametrize(("module", "reader"), [(pyarrow.csv, "read_csv"), (workbooks, "_grids")])
def test_an_interruption_is_not_blamed_on_the_file(module, reader, tmp_path, monkeypatch):
    def interrupt(*args, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(module, reader, interrupt)
    with pytest.raises(KeyboardInterrupt):
        hold(saved(tmp_path, text(), "a.xlsx" if module is workbooks else "a.csv"))


@pytest.mark.parametrize("name", ["a.csv.zst", "parts", "a.data", "a.feather"])
def test_a_published_file_is_split_into_files_that_read_back_as_its_rows(name, tmp_path):
    frame = patients().drop(columns="city")
    with pyarrow.output_stream(tmp_path / "a.csv.zst") as file:
        file.write(text(frame).encode())
    (tmp_path / "parts").mkdir()
    frame.to_parquet(tmp_path / "parts" / "part-0.parquet")
    frame.to_feather(tmp_path / "a.feather")
    saved(tmp_path, frame.to_string(index=False), "a.data")
    files = split(tmp_path / name, tmp_path / "out", by="class", members=2, min_rows=10).files
    assert hold(files["member-1"]).profile.fingerprint == hold(frame[::2]).profile.fingerprint
