"""A corrupt or invalid backup raises a clear error and changes nothing."""

import random
import stat
import zipfile

import brotli
import pytest

from tests.support.cli import run_cli
from theseus.importers.changedetection import backup

VALID_MEMBERS = {
    "changedetection.json": {"settings": {"application": {"notification_urls": ["json://example.org"]}}},
    "a/watch.json": {"url": "https://example.org/a"},
    "a/history.txt": "10,one.txt\n",
    "a/one.txt": "One",
    "z/watch.json": {"url": "https://example.org/z"},
}


@pytest.fixture
def assert_import_rejected(importer):
    def assert_rejected(path, expected_message):
        paths_before = set(importer.root.parent.rglob("*"))
        result = run_cli("import", path, cwd=importer.root)
        assert (result.status, result.out) == (2, ""), result.err
        assert expected_message in result.err and path.name in result.err
        assert set(importer.root.parent.rglob("*")) == paths_before

    return assert_rejected


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.99])
def test_truncated_archive_is_rejected(importer, assert_import_rejected, fraction):
    content = (importer.samples_directory / "changedetection-0.60.zip").read_bytes()
    assert_import_rejected(
        importer.write_source("backup.zip", content[: int(len(content) * fraction)]), "truncated or corrupt"
    )


@pytest.mark.parametrize("name", ["a/one.txt", "z/screenshot.png"])
def test_checksum_mismatch_is_rejected_even_in_an_unused_member(importer, assert_import_rejected, name):
    path = importer.write_archive(VALID_MEMBERS | {name: "The content"}, zipfile.ZIP_STORED)
    assert_import_rejected(
        importer.write_source("backup.zip", path.read_bytes().replace(b"The content", b"the content")), name
    )


@pytest.mark.parametrize(
    ("members", "expected_message"),
    [
        ({"z/watch.json": '{"url": "https://exa'}, "z/watch.json is corrupt"),
        ({"changedetection.json": "[]"}, "changedetection.json is corrupt"),
        (
            {"z/history.txt": "1,a.txt.br", "z/a.txt.br": brotli.compress(b"text " * 99)[:-2]},
            "a.txt.br is corrupt",
        ),
        ({"z/history.txt": "1,../../outside.txt"}, "outside its directory"),
    ],
)
def test_corrupt_member_is_rejected(importer, assert_import_rejected, members, expected_message):
    assert_import_rejected(importer.write_archive(VALID_MEMBERS | members), expected_message)


@pytest.mark.parametrize(
    "name", ["../outside.txt", "a/../../outside.txt", "..\\outside.txt", "/outside.txt", "C:/x"]
)
def test_member_path_outside_the_backup_is_rejected(importer, assert_import_rejected, name):
    assert_import_rejected(importer.write_archive(VALID_MEMBERS | {name: "text"}), "points outside")


def test_symlink_in_an_archive_is_rejected(importer, assert_import_rejected):
    link = zipfile.ZipInfo("z/link.txt")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    assert_import_rejected(
        importer.write_archive(VALID_MEMBERS | {link: "../../outside.txt"}), "points outside"
    )


def test_symlink_out_of_the_backup_directory_is_rejected(importer, assert_import_rejected, tmp_path):
    for name, content in VALID_MEMBERS.items():
        importer.write_source(name, content)
    (tmp_path / "private.txt").write_text("Private")
    (importer.source_directory / "a" / "one.txt").unlink()
    (importer.source_directory / "a" / "one.txt").symlink_to(tmp_path / "private.txt")
    assert_import_rejected(importer.source_directory, "points outside")


def test_absolute_path_in_the_history_index_is_not_read(importer, tmp_path):
    (tmp_path / "private.txt").write_text("Private")
    job, _ = importer.run_import(
        importer.write_archive(VALID_MEMBERS | {"a/history.txt": f"10,{tmp_path / 'private.txt'}"})
    )
    assert (job.snapshots, job.notes[0].setting) == (0, "history")


def test_archive_over_the_size_limit_is_rejected(importer, assert_import_rejected, monkeypatch):
    monkeypatch.setattr(backup, "MAX_SETTINGS_BYTES", 2_000_000)
    assert_import_rejected(
        importer.write_archive(VALID_MEMBERS | {"z/zeros": bytes(5_000_000)}), "unpacks to more than 2 MB"
    )


def test_snapshot_over_the_size_limit_is_rejected(importer, assert_import_rejected):
    bomb = brotli.compress(bytes(backup.MAX_FILE_BYTES * 2), quality=1)
    assert_import_rejected(
        importer.write_archive(VALID_MEMBERS | {"z/history.txt": "1,a.txt.br", "z/a.txt.br": bomb}),
        "larger than the limit",
    )


def test_repeated_snapshot_counts_against_the_size_limit(importer, assert_import_rejected):
    index = "".join(f"{at},a.txt\n" for at in range(5000))
    text = random.Random(1).randbytes(100_000).hex()
    assert_import_rejected(
        importer.write_archive(VALID_MEMBERS | {"z/history.txt": index, "z/a.txt": text}),
        "the history unpacks to more",
    )


def test_unsupported_compression_method_is_rejected(importer, assert_import_rejected):
    assert_import_rejected(
        importer.write_archive(VALID_MEMBERS, zipfile.ZIP_BZIP2), "unsupported compression method"
    )


def test_archive_without_settings_is_rejected(importer, assert_import_rejected):
    assert_import_rejected(
        importer.write_archive({"xl/workbook.xml": "<workbook/>"}), "not a changedetection.io backup"
    )


def test_an_unreachable_database_changes_nothing(importer):
    regular_file = importer.write_source("a-file", "")
    result = run_cli(
        "import", importer.write_archive(VALID_MEMBERS), "--db", regular_file / "store.db", cwd=importer.root
    )
    assert result.status != 0 and "a-file" in result.err
    assert importer.read_workspace_files() == {}
