"""The demo site's data: houses for sale, a lamp, terms of service and news items."""

import random
from dataclasses import dataclass, field

_STREETS = ("Oak Knoll Ave", "Arroyo Dr", "Linden St", "Mesa Rd", "Juniper Ln", "Alder Ct", "Canyon Way")
_AGENCIES = ("Foothill Realty", "Arroyo Homes", "Crown City Estates")
_INITIAL_PRICES_IN_THOUSANDS = (465, 720, 389, 535, 910, 498, 645, 442, 1_150, 575, 479, 830)
_HEADLINES = ("Library extends its hours", "Bridge reopens to cyclists", "Farmers' market moves indoors")


@dataclass
class House:
    id: int
    address: str
    price: int
    agency: str
    city: str = "Pasadena"


@dataclass
class DemoData:
    """The site's state. The first change is scripted, for the demo to explain; later ones are seeded."""

    houses: list[House] = field(default_factory=list)
    lamp_price: float = 89.0
    refund_days: int = 30
    news: list[str] = field(default_factory=lambda: ["Spring fair draws a record crowd"])
    change_count: int = 0

    def __post_init__(self) -> None:
        self._random = random.Random(1999)
        self._last_id = 100
        for thousands in _INITIAL_PRICES_IN_THOUSANDS:
            self.add_house(thousands * 1000)
        self.add_house(410_000, city="Glendale")

    def add_house(self, price: int, city: str = "Pasadena") -> House:
        self._last_id += 1
        address = f"{self._random.randrange(10, 990)} {_STREETS[self._last_id % len(_STREETS)]}"
        house = House(self._last_id, address, price, self._random.choice(_AGENCIES), city)
        self.houses.append(house)
        return house

    def apply_next_change(self) -> list[str]:
        """Change the data, and return a description of each change."""
        self.change_count += 1
        return self._apply_scripted_changes() if self.change_count == 1 else [self._apply_random_change()]

    def _apply_scripted_changes(self) -> list[str]:
        discounted_house, sold_house = self.houses[0], self.houses[2]
        descriptions = [
            self._add_listing(449_000),
            self._add_listing(1_280_000),
            self._set_house_price(discounted_house, 439_000),
            self._remove_house(sold_house),
            self._set_lamp_price(69.0),
            self._set_refund_days(14),
            self._publish_news_item(),
        ]
        self._random.shuffle(self.houses)
        return [*descriptions, "the houses are listed in another order"]

    def _apply_random_change(self) -> str:
        generator = self._random
        house = generator.choice([house for house in self.houses if house.city == "Pasadena"])
        match generator.choices(("price", "turnover", "lamp", "terms", "news"), (5, 5, 3, 1, 1))[0]:
            case "price":
                return self._set_house_price(
                    house, max(house.price + generator.choice((-25, -15, -10, 20)) * 1000, 250_000)
                )
            case "turnover" if len(self.houses) > 14:
                return self._remove_house(house)
            case "turnover":
                return self._add_listing(generator.randrange(350, 620) * 1000)
            case "lamp":
                return self._set_lamp_price(
                    generator.choice(
                        [price for price in (59.0, 69.0, 79.0, 89.0) if price != self.lamp_price]
                    )
                )
            case "terms":
                return self._set_refund_days(44 - self.refund_days)
            case _:
                return self._publish_news_item()

    def _add_listing(self, price: int) -> str:
        return f"{self.add_house(price).address} is listed at ${price:,}"

    def _set_house_price(self, house: House, price: int) -> str:
        old_price, house.price = house.price, price
        return f"{house.address} goes from ${old_price:,} to ${price:,}"

    def _remove_house(self, house: House) -> str:
        self.houses.remove(house)
        return f"{house.address} is sold"

    def _set_lamp_price(self, price: float) -> str:
        self.lamp_price = price
        return f"the lamp now costs ${price:.2f}"

    def _set_refund_days(self, days: int) -> str:
        self.refund_days = days
        return "one number in the terms of service is edited"

    def _publish_news_item(self) -> str:
        self.news.append(_HEADLINES[len(self.news) % len(_HEADLINES)])
        return "a news item is published"
