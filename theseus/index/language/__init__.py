"""The query language: tokenization, syntax and matching semantics."""
