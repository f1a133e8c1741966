"""Generators of random pages and random edits."""

WORDS = [
    *["a", "aa", "ab", "b", "Ann", "Bob", "cat", "cats", "the", "Dr.", "1999", "2024", "7", "42"],
    *["é", "İstanbul", "ΟΔΟΣ", "日本", "😀", "x\u0301"],
    *[".", "!", ":", ",", "(", ")", "[", "]", "。", "\n", "\n", "\n", "\n\n", "\r\n", "\n \n", "\n# "],
]


def generate_text(random, word_count):
    return "".join(random.choice(WORDS) + random.choice([" ", " ", ""]) for _ in range(word_count))


def apply_random_edits(random, text):
    """Return `text` after 1 to 3 insertions, deletions, replacements, moves or copies, often at its ends."""
    for _ in range(random.randint(1, 3)):
        start = random.choice([0, len(text), *(random.randint(0, len(text)) for _ in range(6))])
        end = min(len(text), start + random.choice([0, 1, 1, 3, 20, 90]))
        fragment, remainder = text[start:end], text[:start] + text[end:]
        target = random.randint(0, len(remainder))
        text = random.choice(
            [
                remainder,
                text[:start] + generate_text(random, random.randint(1, 3)) + text[end:],
                text[:start] + random.choice("ab :\n") + text[start:],
                remainder[:target] + fragment + remainder[target:],
                text[:target] + fragment + text[target:],
            ]
        )
    return text


def generate_snapshots(random, snapshot_count, pages=3, words=120):
    """Yield snapshots in which most pages are edited, and some are unchanged or renamed."""
    corpus = {f"{'sub/' * (index % 2)}{index}.txt": generate_text(random, words) for index in range(pages)}
    for number in range(snapshot_count):
        yield corpus
        corpus = {
            name: text if random.random() < 0.15 else apply_random_edits(random, text)
            for name, text in corpus.items()
        }
        if random.random() < 0.3:
            corpus[f"sub-{number}.txt"] = corpus.pop(random.choice(list(corpus)))
