"""The parser, compiler and evaluator of xlog, a Datalog whose predicates may be extractors."""
