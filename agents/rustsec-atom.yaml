# A feed needs only its URL. Entries dropped from the feed are not reported as removed.
title: The latest security advisories for Rust crates
url: https://rustsec.org/feed.xml
