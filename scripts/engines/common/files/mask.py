"""Finds secrets in text by the rules of the operator's runtime/core/secret.c, which explains them.

The text is decoded in each way that it may be encoded, and every such view is searched for short pieces of the secrets.
"""

import base64
import bisect
import re
from typing import Any

REDACTED = b"<redacted>"
SHORTEST_PIECE, LONGEST_PIECE, DISTINCTIVE, FRAGMENT = 4, 64, 12, 16
MOST_NESTED_ENCODINGS, MOST_NESTED_ESCAPES = 2, 4

ESCAPE = re.compile(
    rb"""\\+(?: u(?P<high>[dD][89abAB][0-9a-fA-F]{2})\\+u(?P<low>[dD][c-fC-F][0-9a-fA-F]{2})
              | (?P<hex>x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00[01][0-9a-fA-F]{5})
              | (?P<octal>[0-7]{3}) | (?P<letter>[abefnrtv]) | (?P<quoted>[^0-9A-Za-z]) )?
      | (?P<percent>%[0-9a-fA-F]{2})
      | &(?: (?P<name>amp|lt|gt|quot|apos) | \#(?P<entity>x[0-9a-fA-F]{1,5}) | \#(?P<decimal>[0-9]{1,6}) );
      | (?P<latin>[\xc2\xc3][\x80-\xbf])""",
    re.VERBOSE,
)
CONTROLS = dict(zip(b"abefnrtv", b"\a\b\033\f\n\r\t\v"))  # noqa: B905 (`strict` needs Python 3.10)
ENTITIES = {b"amp": "&", b"lt": "<", b"gt": ">", b"quot": '"', b"apos": "'"}
CODE_BY_GROUP = {
    "low": lambda found: 0x10000 + ((int(found["high"], 16) & 0x3FF) << 10) + (int(found["low"], 16) & 0x3FF),
    "hex": lambda found: int(found["hex"][1:], 16),
    "octal": lambda found: int(found["octal"], 8),
    "letter": lambda found: CONTROLS[found["letter"][0]],
    "quoted": lambda found: found["quoted"][0],
    "percent": lambda found: int(found["percent"][1:], 16),
    "name": lambda found: ord(ENTITIES[found["name"]]),
    "entity": lambda found: int(found["entity"][1:], 16),
    "decimal": lambda found: int(found["decimal"]),
    "latin": lambda found: ord(found["latin"].decode()),
    None: lambda found: ord("\\"),
}
COLOUR = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]")  # Ansible puts one at each end of every line
ADDED_BY_QUOTING = re.compile(rb"""[\0- "'\\$+,]+""")
NOT_BASE64 = re.compile(rb"(?:[^0-9A-Za-z+/_-]|-(?= ))+")
NOT_HEX = re.compile(rb"[^0-9a-fA-F]+")
DUMP_LINE = re.compile(rb"\b[0-9a-fA-F]{7,8}:?(?=(?P<rest>.{0,70}))(?P<hex>(?:  ?(?:[0-9a-fA-F]{2}){1,2}\b){1,16})")
STRETCH = re.compile(rb'([ !#-&(-\[\]-~]+)("\s*:)?')  # with what makes it a key of JSON
WORD = re.compile(rb"[0-9A-Za-z+/_-]+=*")


def unescape(found: Any) -> bytes:
    code = CODE_BY_GROUP[found.lastgroup](found)
    return bytes([code]) if code < 0x100 else chr(code).encode(errors="replace")


class View:
    """A reading of a text. `origin` gives the part of the text that some of its bytes came from."""

    def __init__(self, data: bytes, origin: Any = lambda start, end: (start, end)) -> None:
        self.data, self.origin = data, origin

    def rewritten(self, pattern: Any, replace: Any = None) -> "View":
        """With each match replaced, or else left out."""
        starts, parts = [], []  # they are slow to make, and most views hold no secret

        def source_of(at: int) -> "tuple[int, int]":
            if not starts:
                shift = 0
                for found in pattern.finditer(self.data):
                    size = len(replace(found)) if replace else 0
                    starts.append(found.start() - shift)
                    parts.append((size, found.start(), found.end()))
                    shift += len(found[0]) - size
            index = bisect.bisect_right(starts, at) - 1
            size, start, end = parts[index] if index >= 0 else (0, 0, 0)
            beyond = at - (starts[index] if index >= 0 else 0) - size
            return (start, end) if beyond < 0 else (end + beyond, end + beyond + 1)

        data = pattern.sub(replace or b"", self.data)
        if data == self.data:
            return self
        return View(data, lambda start, end: self.origin(source_of(start)[0], source_of(end - 1)[1]))

    def unescaped(self) -> "View":
        view = self
        for _ in range(MOST_NESTED_ESCAPES):
            view, source = view.rewritten(ESCAPE, unescape), view
            if view is source:
                break
        return view

    def decoded(self, skipped: int, width: int) -> "View":
        """Of a view that has only digits of `width` bits."""
        digits = self.data[skipped:]
        if width == 6:
            data = base64.urlsafe_b64decode(digits + b"A" * (-len(digits) % 4))[: len(digits) * 6 // 8]
        else:
            data = base64.b16decode(digits[: len(digits) // 2 * 2], casefold=True)
        return View(data, lambda start, end: self.origin(skipped + start * 8 // width, skipped - (-end * 8 // width)))

    def undumped(self) -> "View":
        """Of lines as xxd and hexdump -C print them, which may end with the same bytes as text."""
        data, lines = bytearray(), []
        for line in DUMP_LINE.finditer(self.data):
            data += bytes.fromhex(line["hex"].decode())[:16]
            lines += [line.span("rest")] * (len(data) - len(lines))
        return View(bytes(data), lambda start, end: self.origin(lines[start][0], lines[end - 1][1]))

    def decodings(self) -> "list[View]":
        in_base64, in_hex = self.rewritten(NOT_BASE64), self.rewritten(NOT_HEX)
        views = [in_base64.decoded(skipped, 6) for skipped in range(4)]
        return views + [in_hex.decoded(skipped, 4) for skipped in range(2)] + [self.undumped()]


def squeeze(part: bytes) -> bytes:
    return View(part).unescaped().rewritten(ADDED_BY_QUOTING).data


class Pieces:
    """Parts of secrets to look for, each cut to `longest` at every `stride`."""

    def __init__(self, parts: "list[bytes]", longest: int = LONGEST_PIECE, stride: int = LONGEST_PIECE - 1) -> None:
        self.pieces, self.lengths = set(), {}
        for part in parts:
            length = min(len(part), longest)
            for at in [*range(0, len(part) - length, stride), len(part) - length] if length >= SHORTEST_PIECE else []:
                self.pieces.add(part[at : at + length])
                self.lengths.setdefault(part[at : at + SHORTEST_PIECE], set()).add(length)
        columns = [bytes({first[at] for first in self.lengths}) for at in range(SHORTEST_PIECE)]
        classes = tuple(re.escape(column) for column in columns)
        self.may_start = re.compile(b"[%b](?=[%b][%b][%b])" % classes if self.pieces else b"(?!)")

    def find(self, view: View) -> "list[tuple[int, int]]":
        spans = []
        for found in self.may_start.finditer(view.data):
            at = found.start()
            candidates = (view.data[at : at + n] for n in self.lengths.get(view.data[at : at + SHORTEST_PIECE], ()))
            length = max((len(piece) for piece in candidates if piece in self.pieces), default=0)
            if length:
                spans.append(view.origin(at, at + length))
        return spans


class Mask:
    def __init__(self, secrets: "list[bytes]") -> None:
        wholes = [secret.strip() for secret in secrets]
        parts = wholes + [line.strip() for whole in wholes for line in whole.split(b"\n")]
        found = [pair for whole in wholes for pair in STRETCH.findall(whole)]
        stretches = [stretch.strip() for stretch, key in found if not key and re.search(rb"[0-9A-Za-z]", stretch)]
        squeezed = [squeeze(part) for part in parts if len(part) >= DISTINCTIVE or not part.isalnum()]
        squeezed += [stretch for stretch in map(squeeze, stretches) if len(stretch) >= DISTINCTIVE]
        self.verbatim, self.squeezed = Pieces(parts + stretches), Pieces(squeezed)
        self.encoded = Pieces(wholes, FRAGMENT, FRAGMENT // 2)

    def find(self, view: View, depth: int) -> "tuple[list, list]":
        """The spans that hold a secret as text, and those that hold one in base64 or hex."""
        unescaped = view.unescaped()
        plain = self.verbatim.find(view) + self.squeezed.find(unescaped.rewritten(ADDED_BY_QUOTING))
        plain += self.verbatim.find(unescaped) if unescaped is not view else []
        encoded = self.encoded.find(view) if depth else []
        for decoded in unescaped.decodings() if depth < MOST_NESTED_ENCODINGS else []:
            for spans in self.find(decoded, depth + 1):
                encoded += spans
        return plain, encoded

    def apply(self, text: bytes, start: int = 0, end: Any = None) -> bytes:
        """`text[start:end]` without secrets. The rest shows those that reach beyond it."""
        plain, encoded = self.find(View(text).rewritten(COLOUR), 0)
        hidden = bytearray(len(text))

        def hide(spans: "list[tuple[int, int]]") -> None:
            for first, last in spans:
                hidden[first:last] = b"\1" * (last - first)

        hide(encoded)
        hide([word.span() for word in WORD.finditer(text) if 1 in hidden[word.start() : word.end()]] if encoded else [])
        hide(plain)
        shown = text[start:end]
        runs = re.finditer(rb"(\x01+)|\x00+", hidden[start:end])
        return b"".join(REDACTED if run[1] else shown[run.start() : run.end()] for run in runs)
