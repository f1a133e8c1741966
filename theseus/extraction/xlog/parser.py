"""Parses the text of an xlog program into clauses."""

from dataclasses import replace
from functools import cache
from math import isfinite
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from theseus.errors import InputError
from theseus.extraction.xlog.syntax import Atom, Clause, Comparison, Constant, SourceLocation, Variable

MAX_PROGRAM_LENGTH = 200_000
MAX_CALL_DEPTH = 8

_GRAMMAR = r"""
start: clause*
clause: atom (":-" literal ("," literal)*)? "."
?literal: atom | "not" atom -> negated | term COMPARE term -> comparison
atom: NAME "(" argument ("," argument)* ")"
?argument: term | NAME COMPARE constant -> keyword_argument
?term: atom | NAME -> variable | constant
constant: STRING | NUMBER | TRUE | FALSE | NULL
TRUE: "true"
FALSE: "false"
NULL: "null"
COMPARE: /<=|>=|!=|==|=|<|>/
NAME: /[^\W\d]\w*/
NUMBER: /-?[0-9]+(\.[0-9]+)?/
STRING: /"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'/
%ignore /\s+/
%ignore /%[^\n]*/
"""
_KEYWORD_VALUES = {"TRUE": True, "FALSE": False, "NULL": None}
_TERMINAL_DESCRIPTIONS = {
    "LPAR": '"("',
    "RPAR": '")"',
    "COMMA": '","',
    "DOT": 'the "." that ends a rule',
    "NAME": "a name",
    "STRING": "a value",
    "COMPARE": "a comparison",
    "__ANON_0": '":-"',
}
_HINTS = {
    '"': "Close the quotes on the same line.",
    "'": "Close the quotes on the same line.",
    "#": 'Comments start with "%".',
    "/": 'Comments start with "%", and patterns must be quoted.',
    ";": 'For "or", write two rules with the same head.',
    "\\": 'Write "not" for negation, and "!=" for inequality.',
    "!": 'Write "not" for negation.',
    ":": 'Write ":-" between the head and the body.',
    **dict.fromkeys("+-*", "For arithmetic, write a @predicate in operators/."),
    **dict.fromkeys("“”‘’", "Use straight quotes."),
}


def parse(text: str) -> list[Clause]:
    """Return the clauses in `text`. Raises InputError with the line and column of a syntax error."""
    if len(text) > MAX_PROGRAM_LENGTH:
        raise InputError(
            f"the program has {len(text):,} characters, which exceeds the limit of {MAX_PROGRAM_LENGTH:,}. "
            "Move long lists to a dictionary file."
        )
    try:
        clauses: Any = _get_parser().parse(text)
    except UnexpectedCharacters as error:
        message = f"unexpected character {error.char!r}. {_HINTS.get(error.char, '')}"
        raise SourceLocation(error.line, error.column).make_error(message.strip()) from None
    except UnexpectedToken as error:
        raise _make_unexpected_token_error(error) from None
    if not clauses:
        raise SourceLocation(1, 1).make_error(
            "the program has no rules. Example: result(d, l) :- docs(d), lines(d, l)."
        )
    return list(clauses)


def _make_unexpected_token_error(error: UnexpectedToken) -> InputError:
    token, accepted = error.token, error.accepts or error.expected
    expected = " or ".join(
        description for name, description in _TERMINAL_DESCRIPTIONS.items() if name in accepted
    )
    if token.type == "$END":
        return SourceLocation(token.end_line or 1, token.end_column or 1).make_error(
            f"the program ends before {expected}."
        )
    return _get_location(token).make_error(f"expected {expected}, got {str(token)[:40]!r}.")


def _get_location(token: Token) -> SourceLocation:
    return SourceLocation(token.line or 1, token.column or 1)


def _compute_call_depth(term: Any) -> int:
    return 1 + max(map(_compute_call_depth, term.terms), default=0) if isinstance(term, Atom) else 0


@v_args(inline=True)
class _SyntaxTreeBuilder(Transformer[Token, Any]):
    """Builds syntax nodes. Lark calls the method that is named after each grammar rule."""

    def start(self, *clauses: Clause) -> tuple[Clause, ...]:
        return clauses

    def clause(self, head: Atom, *body: Atom | Comparison) -> Clause:
        return Clause(head, body)

    def negated(self, atom: Atom) -> Atom:
        return replace(atom, negated=True)

    def comparison(self, left: Any, symbol: Token, right: Any) -> Comparison:
        return Comparison("=" if symbol == "==" else str(symbol), left, right, _get_location(symbol))

    def atom(self, name: Token, *arguments: Any) -> Atom:
        terms = tuple(argument for argument in arguments if not isinstance(argument, tuple))
        keyword_arguments = tuple(argument for argument in arguments if isinstance(argument, tuple))
        atom = Atom(str(name), terms, keyword_arguments, location=_get_location(name))
        if _compute_call_depth(atom) > MAX_CALL_DEPTH:
            raise atom.location.make_error(
                f"calls nest over {MAX_CALL_DEPTH} deep. Assign a result to a variable."
            )
        return atom

    def keyword_argument(self, name: Token, symbol: Token, value: Constant) -> tuple[str, Constant]:
        if symbol != "=":
            raise _get_location(symbol).make_error(
                "a comparison cannot be an argument. Put it after the closing parenthesis."
            )
        return str(name), value

    def variable(self, name: Token) -> Variable:
        return Variable(f"_#{name.start_pos}" if name == "_" else str(name), _get_location(name))

    def constant(self, token: Token) -> Constant:
        value: Any
        if token.type == "STRING":
            # Other backslashes are literal, so regular expressions need no double escaping.
            value = token[1:-1].replace("\\" + token[0], token[0])
        elif token.type == "NUMBER":
            value = float(token) if "." in token or len(token) > 18 else int(token)
        else:
            value = _KEYWORD_VALUES[token.type]
        if isinstance(value, float) and not isfinite(value):
            raise _get_location(token).make_error(f"the number {token[:20]}... is too large for a float.")
        return Constant(value, _get_location(token))


@cache
def _get_parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_SyntaxTreeBuilder())
