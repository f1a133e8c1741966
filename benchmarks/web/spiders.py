"""Idiomatic Scrapy spiders for the wide and deep benchmarks, with unneeded features disabled.

This script runs in the peers' virtual environment. Its state is one JSON file, to minimize storage cost.
"""

import json
import sys
import zlib
from pathlib import Path

import scrapy
from scrapy.crawler import CrawlerProcess

STATE_PATH = Path("scrapy.json")


class StatefulSpider(scrapy.Spider):
    stored = json.loads(STATE_PATH.read_bytes()) if STATE_PATH.exists() else {}

    def closed(self, reason):
        STATE_PATH.write_text(json.dumps(self.stored), encoding="utf-8")


class WideSpider(StatefulSpider):
    name = "wide"

    async def start(self):
        for url in Path("urls.txt").read_text(encoding="utf-8").split():
            yield scrapy.Request(url, dont_filter=True)

    def parse(self, response):
        checksum = zlib.crc32(response.css(self.argument).xpath("string()").get().encode())
        if self.stored.get(response.url, checksum) != checksum:
            print(response.url)
        self.stored[response.url] = checksum


class DeepSpider(StatefulSpider):
    """Like Theseus, obeys robots.txt, prioritizes pagination and fetches details only for new houses."""

    name = "deep"
    custom_settings = {"ROBOTSTXT_OBEY": True}  # noqa: RUF012

    async def start(self):
        self.is_baseline = not self.stored
        yield scrapy.FormRequest(
            self.argument, formdata={"city": "Pasadena"}, meta={"dont_obey_robotstxt": True}
        )

    def parse(self, response):
        yield from response.follow_all(css="a.next", priority=1)
        for row in response.css("div.house"):
            house = {"id": row.attrib["data-id"], "price": row.css("b::text").get()}
            if house["id"] not in self.stored:
                yield response.follow(row.css("a")[0], self.parse_details, cb_kwargs={"house": house})

    def parse_details(self, response, house):
        self.stored[house["id"]] = house | {"agency": response.css(".agency::text").get()}
        if not self.is_baseline:
            print(json.dumps({"record": self.stored[house["id"]]}))


if __name__ == "__main__":
    job, argument, per_host = sys.argv[1:]
    process = CrawlerProcess(
        {
            "CONCURRENT_REQUESTS": 64,
            "CONCURRENT_REQUESTS_PER_DOMAIN": int(per_host),
            "COOKIES_ENABLED": False,
            "LOG_LEVEL": "ERROR",
            "REMOTE_CONTROL_ENABLED": False,
            "TELNETCONSOLE_ENABLED": False,
        }
    )
    process.crawl({"wide": WideSpider, "deep": DeepSpider}[job], argument=argument)
    process.start()
