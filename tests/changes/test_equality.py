"""Ages in fields and keys: only a standalone timestamp that advances is not content."""

import random

import pytest

from theseus.changes.equality import build_key, has_changed
from theseus.documents.relative_times import is_aged_text

LINES = ["", "a", "less than", "posted 2 days ago", "posted 3 days ago", "2 days ago", "3 days ago", "today"]


def is_changed(old, new):
    return has_changed({"field": old}, {"field": new}, ())


def test_comparing_changed_lines_matches_comparing_full_text():
    rng = random.Random(0)
    for _ in range(2000):
        prefix, old, new, suffix = (rng.choices(LINES, k=rng.randrange(4)) for _ in range(4))
        old, new = ("\n".join([*prefix, *middle, *suffix]) for middle in (old, new))
        assert is_changed(old, new) != is_aged_text(old, new)


@pytest.mark.parametrize(
    "sequence",
    [
        "just now|5m ago|an hour ago|Yesterday|3 days ago|2w ago|30+ days ago|3 mo ago|over 2 years ago",
        "Posted today by Ann|Posted yesterday by Ann|Posted 2 Days Ago by Ann|Posted last month by Ann",
        "Last updated: less than a minute ago.|Last updated: 5 minutes ago.|Last updated: two hours ago.",
        "Engineer · 3 days ago · Berlin|Engineer · 1 week ago · Berlin",
        "Engineer Posted 3 days ago Apply|Engineer Posted 4 days ago Apply",
        "Engineer at Acme 3 days ago|Engineer at Acme 4 days ago",
        "Engineer (3 days ago)|Engineer (4 days ago)",
        "9 points by ann 3 hours ago|9 points by ann 1 day ago",
        "gerade eben|vor wenigen Minuten|vor einer Stunde|vor 3 Tagen|vor 2 Wochen|vor 1 Monat|vor 2 Jahren",
        "Vor 3 Tagen veröffentlicht|Vor 4 Tagen veröffentlicht",
        "Publié il y a 5 minutes|Publié il y a 2 heures|Publié il y a 2 jours|Publié il y a un an",
        "hace 5 segundos|hace 5 minutos|hace una hora|hace 2 días|hace 1 semana|hace 2 meses|hace un año",
        "Publicado há 2 horas|Publicado há 1 dia|Publicado 3 meses atrás",
        "2 ore fa|3 giorni fa|una settimana fa|2 mesi fa|un anno fa",
        "Geplaatst 2 uur geleden|Geplaatst 1 dag geleden|Geplaatst 2 weken geleden",
        "för 2 timmar sedan|för 3 dagar sedan|for 2 uger siden|for 1 år siden",
        "Dodano 2 godziny temu|Dodano 3 dni temu|Dodano 2 tygodnie temu|Dodano 2 lata temu",
        "Обновлено только что|Обновлено час назад|Обновлено 2 дня назад|Обновлено 5 лет назад",
        "30秒前|5分前|2時間前|3日前|1週間前|2ヶ月前|1年前",
        "3日前に投稿|4日前に投稿",
        "更新于2小时前|更新于3天前",
        "5분 전 등록|2시간 전 등록|3일 전 등록|1개월 전 등록",
    ],
)
def test_timestamp_is_an_age_only_while_it_advances(sequence):
    texts = sequence.split("|")
    for index, earlier in enumerate(texts):
        for later in texts[index + 1 :]:
            assert not is_changed(earlier, later), (earlier, later)
            assert not is_changed([{"at": earlier}], [{"at": later}])
            assert is_changed(later, earlier), (later, earlier)


@pytest.mark.parametrize(
    "template",
    [
        "We refund orders placed less than {} days ago",
        "Less than {} days ago",
        "We delete listings posted {} days ago.",
        "Orders posted {} days ago are refunded",
        "{} days ago we raised our prices",
        "The cutoff — {} days ago — applies to you",
        "We refund orders placed less than\n{} days ago",
        "Founded {} years ago",
        "Valid for orders from Germany {} days ago",
        "Refund cutoff: {} days ago",
        "{} Years Ago",
        "Ships in {} days",
        "Wir erstatten Bestellungen, die vor {} Tagen aufgegeben wurden",
        "Commandes passées il y a {} jours",
        "Reembolsamos pedidos realizados hace {} días",
        "Reembolsamos pedidos feitos há {} dias",
        "Rimborsiamo gli ordini di {} giorni fa",
        "Bestellingen van minder dan {} dagen geleden",
        "Vi återbetalar köp gjorda för {} dagar sedan",
        "Zwracamy zamówienia złożone {} dni temu",
        "Мы возвращаем заказы, сделанные {} дней назад",
        "出発の{}日前まで",
        "{}日前までキャンセル無料",
        "请在出发{}天前取消",
        "출발 {}일 전까지 취소 가능",
        "출발 {}일 전",
    ],
)
def test_relative_time_in_content_is_compared(template):
    old, new = template.format(7), template.format(14)
    assert is_changed(old, new) and is_changed(new, old)
    assert build_key({"a": old, "b": 1}, ["a", "b"]) != build_key({"a": new, "b": 1}, ["a", "b"])


@pytest.mark.parametrize("titles", [("5 Years Ago", "Ten Years Ago"), ("Yesterday", "Today", "3 days ago")])
def test_keys_that_look_like_ages_stay_distinct(titles):
    assert [build_key({"title": title, "price": 1}, ["title"]) for title in titles] == list(titles)
    assert [build_key({"title": title}, ["title"], mask_ages=True) for title in titles] == list(titles)


def test_key_of_all_fields_survives_an_advancing_age():
    old, new = ({"title": "Engineer", "age": f"Posted {count} days ago"} for count in (3, 4))
    assert build_key(old, ["age", "title"], mask_ages=True) == build_key(
        new, ["age", "title"], mask_ages=True
    )
