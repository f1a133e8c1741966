"""A recursive descent parser for conditions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from theseus.conditions.tokens import ConditionToken, make_syntax_error, tokenize

MAX_DEPTH = 40
MAX_NODES = 50_000

_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_RESERVED = {"and", "or", "not", "in", "is"}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


class ConditionNode(NamedTuple):
    kind: str
    """An operator, or "constant", "field", "previous", "list", "call", "negative" or "range"."""
    value: Any
    """A constant's value, a field's path or a function's name."""
    operands: tuple[ConditionNode, ...]
    start: int
    end: int
    depth: int
    size: int

    def iter_nodes(self) -> Iterator[ConditionNode]:
        yield self
        for operand in self.operands:
            yield from operand.iter_nodes()


def parse_condition(text: str) -> ConditionNode:
    """Return the syntax tree of `text`. Raises InputError for invalid syntax."""
    parser = _ConditionParser(text)
    tree = parser.parse_disjunction()
    if parser.next_token.kind != "end":
        raise parser.make_unexpected_token_error("an operator such as ==, contains or and")
    return tree


class _ConditionParser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = tokenize(text)
        self.next_token = self.last_token = next(self.tokens)
        self.depth = 0

    def parse_disjunction(self) -> ConditionNode:
        return self.parse_series("or", lambda: self.parse_series("and", self.parse_negation))

    def parse_series(self, keyword: str, parse_operand: Callable[[], ConditionNode]) -> ConditionNode:
        operands = [parse_operand()]
        while self.accept_keyword(keyword):
            operands.append(parse_operand())
        return operands[0] if len(operands) == 1 else self.make_node(keyword, operands[0].start, operands)

    def parse_negation(self) -> ConditionNode:
        if self.accept_keyword("not"):
            return self.make_node("not", self.last_token.start, [self.parse_nested(self.parse_negation)])
        return self.parse_predicate()

    def parse_predicate(self) -> ConditionNode:
        left = self.parse_sum()
        if self.peek_keyword() in _COMPARISONS:
            return self.parse_comparison_chain(left)
        if self.accept_keyword("is"):
            is_negated = self.accept_keyword("not")
            predicate = self.make_node("is", left.start, [left, self.parse_sum()])
        else:
            is_negated = self.accept_keyword("not")
            keyword_predicate = self.parse_keyword_predicate(left)
            if keyword_predicate is None:
                if is_negated:
                    raise self.make_unexpected_token_error(
                        "in, contains, matches, between, starts with or ends with"
                    )
                return left
            predicate = keyword_predicate
        return self.make_node("not", left.start, [predicate]) if is_negated else predicate

    def parse_keyword_predicate(self, left: ConditionNode) -> ConditionNode | None:
        if keyword := self.accept_keyword("in", "contains", "matches"):
            return self.make_node(
                keyword, left.start, [left, self.parse_in_operand() if keyword == "in" else self.parse_sum()]
            )
        if keyword := self.accept_keyword("starts", "ends", "startswith", "endswith"):
            if not keyword.endswith("with"):
                self.expect_keyword("with")
            return self.make_node(
                keyword.removesuffix("with") + " with", left.start, [left, self.parse_sum()]
            )
        if self.accept_keyword("between"):
            lower_bound = self.make_node(">=", left.start, [left, self.parse_sum()])
            self.expect_keyword("and")
            return self.make_node(
                "range", left.start, [lower_bound, self.make_node("<=", left.start, [left, self.parse_sum()])]
            )
        return None

    def parse_in_operand(self) -> ConditionNode:
        """Parse the right operand of `in`. As in SQL, parentheses here always denote a list."""
        if self.accept_keyword("("):
            return self.make_node("list", self.last_token.start, self.parse_items(")"))
        return self.parse_sum()

    def parse_comparison_chain(self, left: ConditionNode) -> ConditionNode:
        """Parse `a < b < c` as `a < b and b < c`."""
        comparisons = []
        while symbol := self.accept_keyword(*_COMPARISONS):
            right = self.parse_sum()
            comparisons.append(self.make_comparison(symbol, left, right))
            left = right
        return (
            comparisons[0]
            if len(comparisons) == 1
            else self.make_node("range", comparisons[0].start, comparisons)
        )

    def make_comparison(self, symbol: str, left: ConditionNode, right: ConditionNode) -> ConditionNode:
        # Treat `x = null` as `x is null`. In SQL it is never true, which is never the intent.
        if symbol in ("==", "!=") and any(
            operand.kind == "constant" and operand.value is None for operand in (left, right)
        ):
            null_test = self.make_node("is", left.start, [left, right])
            return null_test if symbol == "==" else self.make_node("not", left.start, [null_test])
        return self.make_node(symbol, left.start, [left, right])

    def parse_sum(self) -> ConditionNode:
        return self.parse_left_associative(
            ("+", "-"), lambda: self.parse_left_associative(("*", "/", "%"), self.parse_unary)
        )

    def parse_left_associative(
        self, symbols: Sequence[str], parse_operand: Callable[[], ConditionNode]
    ) -> ConditionNode:
        left = parse_operand()
        while symbol := self.accept_keyword(*symbols):
            left = self.make_node(symbol, left.start, [left, parse_operand()])
        return left

    def parse_unary(self) -> ConditionNode:
        if self.accept_keyword("-"):
            return self.make_node("negative", self.last_token.start, [self.parse_nested(self.parse_unary)])
        return self.parse_atom()

    def parse_atom(self) -> ConditionNode:
        start = self.next_token.start
        if self.next_token.kind == "constant":
            return self.make_node("constant", start, value=self.consume_token().value)
        if word := self.accept_keyword(*_CONSTANTS):
            return self.make_node("constant", start, value=_CONSTANTS[word])
        if self.accept_keyword("["):
            return self.make_node("list", start, self.parse_items("]"))
        if self.accept_keyword("("):
            items = self.parse_items(")")
            if len(items) == 1:
                return items[0]._replace(start=start, end=self.last_token.end)
            return self.make_node("list", start, items)
        if self.next_token.kind in ("word", "name") and self.peek_keyword() not in _RESERVED:
            return self.parse_field_or_call(self.consume_token())
        raise self.make_unexpected_token_error("a field, a number or text in quotes")

    def parse_field_or_call(self, name: ConditionToken) -> ConditionNode:
        if name.kind == "word" and self.accept_keyword("("):
            return self.make_node("call", name.start, self.parse_items(")"), name.value.lower())
        path = [name.value]
        while self.accept_keyword("."):
            if self.next_token.kind not in ("word", "name"):
                raise self.make_unexpected_token_error("a field's name")
            path.append(self.consume_token().value)
        if name.kind == "word" and path[0] == "previous" and len(path) > 1:
            return self.make_node("previous", name.start, value=tuple(path[1:]))
        return self.make_node("field", name.start, value=tuple(path))

    def parse_items(self, closing: str) -> list[ConditionNode]:
        items = []
        while self.peek_keyword() != closing:
            items.append(self.parse_nested(self.parse_disjunction))
            if not self.accept_keyword(","):
                break
        self.expect_keyword(closing)
        return items

    def parse_nested(self, parse_rule: Callable[[], ConditionNode]) -> ConditionNode:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise make_syntax_error(
                self.text,
                self.next_token.start,
                f"the nesting depth exceeds the limit of {MAX_DEPTH}. Simplify the condition.",
            )
        node = parse_rule()
        self.depth -= 1
        return node

    def make_node(
        self, kind: str, start: int, operands: Sequence[ConditionNode] = (), value: Any = None
    ) -> ConditionNode:
        depth = 1 + max((operand.depth for operand in operands), default=0)
        # Ranges share an operand, so the size can grow much faster than the text.
        size = 1 + sum(operand.size for operand in operands)
        if depth > 2 * MAX_DEPTH or size > MAX_NODES:
            raise make_syntax_error(
                self.text,
                start,
                f"the expression exceeds {MAX_NODES:,} nodes or {2 * MAX_DEPTH} levels. Simplify it.",
            )
        return ConditionNode(
            kind=kind,
            value=value,
            operands=tuple(operands),
            start=start,
            end=self.last_token.end,
            depth=depth,
            size=size,
        )

    def peek_keyword(self) -> str | None:
        """Return the next token in lower case if it is a word or a symbol, or else None."""
        return self.next_token.value.lower() if self.next_token.kind in ("word", "symbol") else None

    def consume_token(self) -> ConditionToken:
        self.last_token, self.next_token = self.next_token, next(self.tokens)
        return self.last_token

    def accept_keyword(self, *expected: str) -> str | None:
        """Consume and return the next token if it is one of `expected`, or else return None."""
        word = self.peek_keyword()
        if word not in expected:
            return None
        self.consume_token()
        return word

    def expect_keyword(self, expected: str) -> None:
        if not self.accept_keyword(expected):
            raise self.make_unexpected_token_error(f'"{expected}"')

    def make_unexpected_token_error(self, expected: str) -> Exception:
        token = self.next_token
        actual = "the end" if token.kind == "end" else repr(self.text[token.start : token.end][:30])
        hint = ""
        if token.kind == self.last_token.kind == "word":
            hint = " Put text in quotes, and a name with spaces in backticks."
        elif token.value == "," and self.last_token.kind == "constant":
            hint = " Write numbers without commas, as in 1500.5."
        elif self.last_token.value == "%":
            hint = " For 10% less, multiply by 0.9."
        return make_syntax_error(self.text, token.start, f"expected {expected} but found {actual}.{hint}")
