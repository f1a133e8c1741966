"""Time the `theseus import` process on files with many jobs.

python -m benchmarks.importing [JOBS]

Each job has a selector, a filter and its own secret. Each watch also has ten snapshots of 5 KB.
"""

import json
import random
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.features import WORDS
from benchmarks.harness import THESEUS_EXECUTABLE, print_table, run_process

SAMPLE = Path(__file__).parents[1] / "tests" / "importers" / "samples" / "changedetection-0.60.zip"


def make_url(number):
    return f"https://shop{number % 200}.example/items/{number}"


def write_backup(directory, job_count):
    generator = random.Random(0)
    with zipfile.ZipFile(SAMPLE) as sample:
        settings = sample.read("changedetection.json")
        watches = [json.loads(sample.read(name)) for name in sample.namelist() if name.endswith("watch.json")]
    template = next(watch for watch in watches if watch["title"] == "Town news")
    with zipfile.ZipFile(directory / "backup.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("changedetection.json", settings)
        for index in range(job_count):
            overrides = {
                "url": make_url(index),
                "title": f"Item {index}",
                "include_filters": [f"#item-{index}"],
            }
            archive.writestr(
                f"{index}/watch.json",
                json.dumps(template | overrides | {"headers": {"X-Token": f"token-{index}"}}),
            )
            archive.writestr(
                f"{index}/history.txt",
                "".join(f"{1_700_000_000 + version},{version}.txt\n" for version in range(10)),
            )
            lines = [" ".join(generator.choices(WORDS, k=12)) for _ in range(70)]
            for version in range(10):
                lines[version] = f"Price: {generator.randrange(1000)}"
                archive.writestr(f"{index}/{version}.txt", "\n".join(lines))
    return directory / "backup.zip"


def write_urlwatch_jobs(directory, job_count):
    documents = (
        f"name: Item {index}\nurl: {make_url(index)}\nheaders: {{X-Token: token-{index}}}\n"
        f"filter:\n  - css: '#item-{index}'\n  - html2text\n  - grep: Price\n"
        for index in range(job_count)
    )
    (directory / "urls.yaml").write_text("---\n".join(documents))
    return directory / "urls.yaml"


def write_url_list(directory, job_count):
    (directory / "list.txt").write_text("".join(f"{make_url(index)} shops\n" for index in range(job_count)))
    return directory / "list.txt"


def main(job_count=5000):
    rows = []
    for name, write_input in (
        ("changedetection.io backup", write_backup),
        ("urlwatch jobs", write_urlwatch_jobs),
        ("URL list", write_url_list),
    ):
        with tempfile.TemporaryDirectory() as source_directory, tempfile.TemporaryDirectory() as workspace:
            path = write_input(Path(source_directory), job_count)
            first, repeated = (
                run_process(THESEUS_EXECUTABLE, "import", path, "--json", cwd=workspace) for _ in range(2)
            )
            assert first.output.count('"created"') == repeated.output.count('"exists"') == job_count
            rows.append((name, path.stat().st_size / 1e6, first.seconds, repeated.seconds, first.peak_mb))
    print_table(f"Importing {job_count:,} jobs", ("File", "MB", "Import, s", "Repeat, s", "Peak MB"), rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
