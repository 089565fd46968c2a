import html
import json
from itertools import pairwise
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contract.secret import Secret
from gateway.redaction.redactor import RedactingStream, Redactor
from gateway.route import Injection


def as_json(text):
    return json.dumps(text)[1:-1]


def as_gson(text):
    return "".join(f"\\u{ord(c):04X}" if c in "=<>&'+" else as_json(c) for c in text)


ENCODERS = {
    "as it is": lambda text: text,
    "json": as_json,
    "php": lambda text: as_json(text).replace("/", "\\/"),
    "gson": as_gson,
    "json in json": lambda text: as_json(as_gson(text).replace("/", "\\/")),
    "percent": lambda text: quote(text, safe=""),
    "percent, lower case": lambda text: "".join(
        quote(c, safe="").lower() if not (c.isascii() and c.isalnum()) else c for c in text
    ),
    "percent, twice": lambda text: quote(quote(text, safe=""), safe=""),
    "form": quote_plus,
    "html": html.escape,
    "latin-1 in json": lambda text: as_json(text.encode().decode("latin-1")),
}
keys = st.text("abnu09AF/+=_-%& \"\\'é☃😀", min_size=6, max_size=14).map(lambda text: f"n{text}Z")


def redact(secrets, chunks):
    stream = RedactingStream(Redactor(map(Secret, secrets)))
    return b"".join(map(stream.feed, chunks)) + stream.feed(b"", is_last=True)


def cut(data, places):
    return [data[a:b] for a, b in pairwise([0, *sorted(places), len(data)])]


@given(keys, st.sampled_from(sorted(ENCODERS)))
@settings(max_examples=300)
def test_every_form_is_replaced_wherever_one_cut_falls(key, encoder):
    data = f"<{ENCODERS[encoder](key)}>".encode()
    redactor = Redactor([Secret(key)])
    for place in range(len(data)):
        stream = RedactingStream(redactor)
        assert (
            stream.feed(data[:place]) + stream.feed(data[place:], is_last=True) == b"<[redacted]>"
        )


def test_all_chunkings_of_a_short_stream():
    data, redactor = rb'"\nab\/c nab/c"', Redactor([Secret("nab/c")])
    for mask in range(2 ** (len(data) - 1)):
        stream = RedactingStream(redactor)
        chunks = cut(data, [i + 1 for i in range(len(data) - 1) if mask >> i & 1])
        output = b"".join(map(stream.feed, chunks)) + stream.feed(b"", is_last=True)
        assert output == rb'"\n[redacted] [redacted]"'


@st.composite
def documents(draw):
    """Keys, and JSON that holds them among near misses and escapes."""
    secrets = draw(st.lists(keys | st.just("12345678"), min_size=1, max_size=3))
    pieces = [
        *secrets,
        *(s[1:] for s in secrets),
        *(s[:-1] for s in secrets),
        "\n",
        "\\",
        '"',
        "\x01",
        "9",
    ]
    texts = st.lists(st.sampled_from(pieces), max_size=6).map("".join)
    values = st.recursive(
        texts | st.sampled_from([12345678, -9123456789.5, 7]), st.lists, max_leaves=6
    )
    return secrets, json.dumps(draw(values), ensure_ascii=draw(st.booleans())).encode()


@given(documents(), st.data())
@settings(max_examples=500)
def test_json_stays_valid_and_clean_and_chunking_changes_nothing(document, data):
    secrets, body = document
    whole = redact(secrets, [body])
    places = data.draw(st.lists(st.integers(0, len(body))))
    assert redact(secrets, cut(body, places)) == whole
    assert redact(secrets, cut(body, range(len(body)))) == whole
    again = json.dumps(json.loads(whole), ensure_ascii=False)
    assert [s for s in secrets if json.dumps(s, ensure_ascii=False)[1:-1] in again] == []


@given(keys, st.binary(max_size=200), st.lists(st.integers(0, 200)))
def test_bytes_without_an_echo_pass_unchanged(key, data, places):
    data += key.encode()[:-1]
    assert redact([key], cut(data, [p for p in places if p <= len(data)])) == data


@pytest.mark.parametrize("end", [b"\n\n", b"\r\n\r\n", b"\r\r"])
def test_an_event_is_never_held_back(end):
    event = b"data: sk-abcdefg" + end
    assert RedactingStream(Redactor([Secret("sk-abcdefgh")])).feed(event) == event


def test_what_is_held_stays_small():
    stream = RedactingStream(Redactor([Secret("aaaaaaab")]))
    assert len(stream.feed(b"a" * 100_000)) > 99_000


@pytest.mark.parametrize(
    ("key", "body", "expected"),
    [
        ("12345678", b'{"a":12345678,"b":"x 12345678"}', b'{"a":"[redacted]","b":"x [redacted]"}'),
        ('{"k":"abcdefgh"}', b'[{"k":"abcdefgh"}]', b'["[redacted]"]'),
        ('"abcdefgh"', b'{"a":"abcdefgh"}', b'{"a":"[redacted]"}'),
        ("e9abcdefgh", rb'"\u00e9abcdefgh"', rb'"\u00e9[redacted]"'),
    ],
)
def test_awkward_keys_leave_valid_json(key, body, expected):
    assert redact([key], [body]) == expected


def test_the_least_length_of_a_token_is_in_bytes():
    redactor = Injection(Secret("https://h.example/"), (), Secret("éééé")).redactor
    assert redactor.text("is éééé") == ("is [redacted]", 1)


def test_the_longer_of_two_keys_wins():
    assert redact(["abcdefgh", "abcdefgh-more"], [b"abcdefgh", b"-more."]) == b"[redacted]."
