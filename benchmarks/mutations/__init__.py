"""The mutation benchmark: seeded edits of real pages, judged by Chromium."""
