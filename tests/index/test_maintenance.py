"""Update cost, and recovery from corruption, killed writers and concurrent access."""

import subprocess
import sys
import threading
from random import Random

import pytest

from tests.support.commits import generate_text
from theseus.index import CorruptIndexError, DocumentKey, Index
from theseus.index.files.directories import update_directory
from theseus.index.language.matching import match_pattern
from theseus.index.language.query import Query
from theseus.index.lookup import IndexLookup
from theseus.index.segments.signatures import SignatureScheme
from theseus.index.segments.token_store import BuildLimits
from theseus.workspace.search import WorkspaceSearch

PAGE = DocumentKey("agent", "https://site.example/")


def count_stored_characters(index):
    return index.get_snapshot().token_store.character_count


def test_unchanged_text_is_not_stored_or_indexed_again(tmp_path):
    index, lines = Index(tmp_path), generate_text(1, 20_000).splitlines(keepends=True)
    for version in range(10):
        lines[version * 100] = f"edit number {version}\n"
        lines.append(lines.pop(50))
        before = count_stored_characters(index) if version else len("".join(lines))
        with index.update() as writer:
            writer.add_version(PAGE, "".join(lines), version, version)
        assert count_stored_characters(index) - before < 400
    assert count_stored_characters(index) < len("".join(lines)) * 1.02
    assert [(match.values, match.first_seen) for match in index.find("edit number #Find[1]")] == [
        ([str(number)], number) for number in range(10)
    ]


def test_extent_lists_stay_short_over_many_versions(tmp_path):
    index, random = Index(tmp_path), Random(1)
    lines = [f"row {number} of a table that has quite long lines\n" for number in range(200)]
    with index.update() as writer:
        for version in range(400):
            lines[random.randrange(1, 200)] = f"this row was changed in version {version} of the page\n"
            writer.add_version(PAGE, "".join(lines), version, version)
    assert len(index.get_snapshot().catalog.token_offsets) < 400 * 60
    assert [(match.first_seen, match.last_seen) for match in index.find("row 0 of")] == [(0, 399)]


def test_small_updates_are_merged_and_deleted_text_is_dropped(tmp_path):
    index = Index(tmp_path)
    for number in range(32):
        with index.update() as writer:
            writer.put_document(
                DocumentKey("", str(number)), [f"number {number} ", generate_text(number, 100)], 0, 0
            )
        assert len(list(tmp_path.glob("*.segment"))) <= 6
    before = count_stored_characters(index)
    with index.update() as writer:
        for number in range(0, 32, 2):
            writer.remove_document(DocumentKey("", str(number)))
    assert count_stored_characters(index) < before * 0.55
    assert sorted(int(match.values[0]) for match in index.find("number #Find[1]")) == list(range(1, 32, 2))


def test_form_and_block_ids_above_16_bits(tmp_path):
    words = [f"w{number % 140_000}" for number in range(600_000)]
    words[5] = words[-5] = "needle"
    index = Index(tmp_path, SignatureScheme(8, 32, 2))
    with index.update() as writer:
        writer.put_document(PAGE, [" ".join(words)], 0, 0)
    assert [match.values for match in index.find("needle #Find[1]")] == [["w6"], [words[-4]]]
    for number in range(100, 140_000, 997):
        matches = index.find(f"w{number} #Find[1] w{number + 2}")
        assert [match.values for match in matches] == [[f"w{number + 1}"]] * len(
            range(number, 600_000, 140_000)
        )


def test_signatures_reduce_tokens_read(tmp_path):
    text = " ".join(Random(1).choices([f"w{number}" for number in range(40)], k=60_000))
    tokens_read = []
    for scheme in (SignatureScheme(), SignatureScheme(weight=0)):
        index = Index(tmp_path / str(scheme.weight), scheme)
        with index.update() as writer:
            writer.put_document(PAGE, [text], 0, 0)
        lookup = IndexLookup(index.get_snapshot())
        assert len(match_pattern(Query("w1 w2 w3").pattern, lookup)[0]) == f" {text} ".count(" w1 w2 w3 ")
        tokens_read.append(lookup.tokens_read)
    assert tokens_read[0] * 10 < tokens_read[1]


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "files").mkdir()
    for number in range(30):
        (tmp_path / "files" / f"{number:02}.txt").write_text(
            f"file {number} says {generate_text(number, 60)}", "utf-8"
        )
    return tmp_path / "files"


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


CORRUPTIONS = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:100]),
    "one byte": lambda path: path.write_bytes(b"x"),
    "flipped": flip_bit,
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("file_pattern", ["index/files/catalog", "index/files/*.segment", "indexed-folders"])
def test_corrupt_file_is_rebuilt(tmp_path, directory, file_pattern, corruption):
    search = WorkspaceSearch(tmp_path, lambda: None)
    search.index(directory)
    before = search.find("file #Find[1] says")
    CORRUPTIONS[corruption](next((tmp_path / ".theseus").glob(file_pattern)))
    assert WorkspaceSearch(tmp_path, lambda: None).find("file #Find[1] says") == before
    assert search.find("file #Find[1] says") == before
    assert len(before) == 30


def test_search_does_not_block_while_directory_is_added(tmp_path, directory):
    (tmp_path / "first.txt").write_text("file first says", "utf-8")
    search, observed = WorkspaceSearch(tmp_path, lambda: None), []
    search.index(tmp_path / "first.txt")
    search.index(
        directory,
        progress=lambda processed_count, total: observed.append(len(search.find("file #Find[1] says"))),
    )
    assert observed == [1] * 30
    assert len(search.find("file #Find[1] says")) == 31


def test_missing_index_raises_corrupt_index_error(tmp_path):
    with pytest.raises(CorruptIndexError, match="missing"):
        Index(tmp_path).find("a")


KILLED_WRITER_SCRIPT = """
import os, sys
from pathlib import Path
from theseus.index import Index
from theseus.index.files.directories import update_directory
from theseus.index.segments.token_store import BuildLimits

with Index(Path(sys.argv[1]), limits=BuildLimits(300, 200)).update() as writer:
    update_directory(writer, "files", Path(sys.argv[2]), lambda count, total: count == 20 and os._exit(9))
"""


def test_killed_update_is_invisible_and_resumed(tmp_path, directory):
    index = Index(tmp_path / "index", limits=BuildLimits(300, 200))
    with index.update() as writer:
        writer.put_document(PAGE, ["file old says"], 0, 0)
    assert (
        subprocess.run([sys.executable, "-c", KILLED_WRITER_SCRIPT, index.directory, directory]).returncode
        == 9
    )
    assert [match.values for match in index.find("file #Find[1] says")] == [["old"]]
    with index.update() as writer:
        update = update_directory(writer, "files", directory)
    assert 10 <= update.added < 20
    assert [match.values[0] for match in index.find("file #Find[1] says")] == ["old", *map(str, range(30))]
    assert len(list(index.directory.glob("*.segment"))) == len(index.get_snapshot().token_store.segments)


def test_failed_update_is_rolled_back(tmp_path):
    index = Index(tmp_path)
    with index.update() as writer:
        writer.put_document(PAGE, ["kept"], 0, 0)
    with pytest.raises(KeyboardInterrupt), index.update() as writer:
        writer.remove_document(PAGE)
        raise KeyboardInterrupt
    assert len(index.find("kept")) == 1


def test_concurrent_updates_are_atomic_for_readers(tmp_path):
    def run_updates(rounds):
        for _ in range(rounds):
            with Index(tmp_path, limits=BuildLimits(100, 60)).update() as writer:
                writer.metadata["round"] = number = writer.metadata.get("round", 0) + 1
                for name in "abc":
                    writer.put_document(
                        DocumentKey("", name), [generate_text(number, 40), f" round {number}"], 0, 0
                    )
                    writer.write_checkpoint()

    run_updates(1)
    writers = [threading.Thread(target=run_updates, args=[5]) for _ in range(2)]
    for thread in writers:
        thread.start()
    index, observed = Index(tmp_path), []
    while any(thread.is_alive() for thread in writers):
        observed.append([int(match.values[0]) for match in index.find("round #Find[1]")])
        writers[0].join(0.002)
        writers.reverse()
    assert all(rounds == rounds[:1] * 3 for rounds in observed)
    assert observed == sorted(observed)
    assert [match.values for match in index.find("round #Find[1]")] == [["11"]] * 3
