"""Parses the common subset of gdb's C, C++ and Fortran expressions, with gdb's precedences."""
import re
from typing import List, NamedTuple, Tuple

TOKEN = re.compile(r"""\s*("(?:\\.|[^"])*" | '(?:\\.|[^'])*' | 0[xX][0-9a-fA-F]+\w*
    | (?:\d+(?:\.(?![a-zA-Z]{2,}\.)\d*)?|\.\d+)(?:[eEdD][-+]?\d+)?\w*
    | \.[a-zA-Z]+\.(?#fortran) | [$\w]+(?:::\w+)* | -> | \*\*(?#fortran) | /=(?#fortran)
    | [=!<>]= | && | \|\| | << | >> | \+\+ | -- | \S)""", re.VERBOSE)
C_TOKEN = re.compile(re.sub(r"\| \S+\(\?#fortran\)", "", TOKEN.pattern), re.VERBOSE)
FORTRAN_SYNONYMS = {".or.": "||", ".and.": "&&", ".not.": "!", ".eq.": "==", ".ne.": "!=", "/=": "!=",
                    ".lt.": "<", ".le.": "<=", ".gt.": ">", ".ge.": ">=", "%": "."}
PRECEDENCES = {operator: precedence for precedence, operators in enumerate(
    ["||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %", "**"], 1)
    for operator in operators.split()}


class Unsupported(Exception):
    """Only gdb can evaluate this part of a condition. The message says why."""


class Node(NamedTuple):
    """`operator` is "atom" for a name or a literal, "[" for a subscript and "(" for an argument list."""
    operator: str
    operands: Tuple["Node", ...]
    text: str


class Parser:
    def __init__(self, text: str, is_fortran: bool) -> None:
        self.text = text
        self.matches = list((TOKEN if is_fortran else C_TOKEN).finditer(text))
        self.tokens = [FORTRAN_SYNONYMS.get(match[1].lower(), match[1].lower()) if is_fortran else match[1]
                       for match in self.matches] + [""]
        self.index = 0

    def take_token(self, expected: str = "") -> str:
        token = self.tokens[self.index]
        if not token or expected not in ("", token):
            raise Unsupported("its syntax is not supported")
        self.index += 1
        return token

    def make_node(self, start: int, operator: str, *operands: Node) -> Node:
        return Node(operator, operands, self.text[self.matches[start].start(1):self.matches[self.index - 1].end()])

    def parse_atom(self) -> Node:
        token = self.take_token()
        if not re.match(r"""[\w$"']|\.\w""", token):
            raise Unsupported(f"the operator {token} is not supported")
        return Node("atom", (), token)

    def parse_operand(self) -> Node:
        start = self.index
        if self.tokens[start] in ("-", "+", "!", "~", "*", "&"):
            return self.make_node(start, self.take_token(), self.parse_operand())
        if self.tokens[start] == "(":
            self.take_token()
            node = self.parse_binary(1)
            self.take_token(")")
        else:
            node = self.parse_atom()
        while self.tokens[self.index] in (".", "->", "[", "("):
            operator = self.take_token()
            if operator in (".", "->"):
                node = self.make_node(start, ".", node, self.parse_atom())
                continue
            arguments: List[Node] = []
            closing = "]" if operator == "[" else ")"
            while self.tokens[self.index] != closing:
                if arguments:
                    self.take_token(",")
                arguments += [self.parse_binary(1)]
            self.take_token()
            node = self.make_node(start, operator, node, *arguments)
        return node

    def parse_binary(self, min_precedence: int) -> Node:
        start = self.index
        node = self.parse_operand()
        while PRECEDENCES.get(self.tokens[self.index], 0) >= min_precedence:
            operator = self.take_token()
            node = self.make_node(start, operator, node, self.parse_binary(PRECEDENCES[operator] + 1))
        return node


def parse_expression(text: str, is_fortran: bool) -> Node:
    parser = Parser(text, is_fortran)
    node = parser.parse_binary(1)
    if parser.tokens[parser.index]:
        raise Unsupported(f"'{parser.tokens[parser.index]}' is not supported there")
    return node
