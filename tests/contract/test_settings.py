import pytest

from contract.errors import InvalidError
from contract.settings import load_settings
from contract.times import after, parse_moment


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("HUSHGATE_LISTEN", "canary"),
        ("HUSHGATE_LISTEN", "127.0.0.1:99999"),
        ("HUSHGATE_MAX_HEADERS", "0"),
        ("HUSHGATE_MAX_HEADERS", "canary"),
        ("HUSHGATE_DRAIN_SECONDS", "-1"),
        ("HUSHGATE_KEEP_WARM", "canary"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(variable, value):
    with pytest.raises(InvalidError) as caught:
        load_settings({variable: value})
    assert caught.value.field == variable
    assert "canary" not in str(caught.value)


@pytest.mark.parametrize("value", ["0", "false", "FALSE", "off", "No"])
def test_a_switch_is_turned_off_in_the_usual_ways(value):
    assert load_settings({"HUSHGATE_KEEP_WARM": value}).keep_warm is False


def test_a_flag_wins_and_an_empty_variable_is_unset():
    environ = {"HUSHGATE_LISTEN": "127.0.0.1:1", "HUSHGATE_MAX_HEADERS": ""}
    settings = load_settings(environ, listen="[::1]:2", debug=None)
    assert (str(settings.listen), settings.max_headers) == ("[::1]:2", 10)


def test_updated_at_increases_when_the_clock_does_not():
    assert after("2999-01-01T00:00:00.999Z") == "2999-01-01T00:00:01.000Z"


def test_a_moment_is_stored_in_utc():
    assert parse_moment("2030-01-31T12:00+02:00", "x") == "2030-01-31T10:00:00.000Z"
    with pytest.raises(InvalidError):
        parse_moment("999999w", "x", ahead=True)
