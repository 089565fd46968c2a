"""Warm connections: ready for a call, and a good guest meanwhile."""

import asyncio
import math
from functools import partial

import pytest
from aiohttp import web

from tests.gateway.idle_rig import idle_rig, secure_upstream
from tests.support.calls import KEY, tool_call
from tests.support.upstream import eventually


@pytest.fixture
def closing_after(tmp_path, monkeypatch):
    return partial(idle_rig, tmp_path, monkeypatch)


def options(upstream):
    return [seen for seen in upstream.seen if seen.method == "OPTIONS"]


async def test_the_request_holds_no_key_path_or_query(hushgate, make_door, tmp_path):
    upstream, ca_file = secure_upstream(tmp_path)
    async with upstream:
        served = hushgate.serve(SSL_CERT_FILE=ca_file)
        await make_door(f"{upstream.url}/{KEY}?key={KEY}", served=served).send(tool_call())
        first = (await eventually(lambda: options(upstream)))[0]
    assert (first.target, first.body, set(first.headers)) == ("/", b"", {"Host", "User-Agent"})


async def test_the_setting_turns_it_off_and_plain_http_is_left_alone(
    hushgate, make_door, upstream, tmp_path
):
    (off_folder := tmp_path / "off").mkdir()
    (on, on_ca), (off, off_ca) = secure_upstream(tmp_path), secure_upstream(off_folder)
    async with on, off:
        turned_off = hushgate.serve(SSL_CERT_FILE=off_ca, HUSHGATE_KEEP_WARM="false")
        served = hushgate.serve(SSL_CERT_FILE=on_ca)
        for url, gateway in ((off.url, turned_off), (upstream.url, served), (on.url, served)):
            assert (await make_door(url, served=gateway).send(tool_call())).status == 200
        await eventually(lambda: options(on))
    assert (options(off), options(upstream)) == ([], [])


@pytest.mark.parametrize("closes_after", [4.25, 5, 15, 60, 75, math.inf])
async def test_a_call_after_any_pause_finds_a_connection(closing_after, closes_after):
    async with closing_after(closes_after) as rig:
        await rig.call()
        for pause in (10, 3.75, 5, 30, 58.9, 60, 61, 300, 590):
            await rig.wait(pause)
            assert await rig.call(), pause


@pytest.mark.parametrize(
    ("closes_after", "in_a_minute", "in_all"),
    [(2, 2, 2), (4.25, 20, 200), (5, 17, 165), (60, 2, 11), (math.inf, 2, 11)],
)
async def test_few_requests_are_sent_and_none_after_ten_minutes(
    closing_after, closes_after, in_a_minute, in_all
):
    async with closing_after(closes_after) as rig:
        await rig.call()
        called_at = rig.now
        await rig.wait(900)
        assert rig.most_options_in_a_minute() <= in_a_minute
        assert len(rig.options_at) <= in_all
        assert (rig.options_since(called_at + 600), rig.pooled()) == (0, [])


async def test_an_origin_that_keeps_restarting_gets_at_most_20_a_minute(closing_after):
    async with closing_after(60) as rig:
        await rig.call()
        for seconds in (0.5, 2.5) * 25:
            await rig.wait(seconds)
            await rig.restart_upstream()
        assert rig.most_options_in_a_minute() <= 20


@pytest.mark.parametrize("idle_seconds", [0, 1, 4.5, 20])
async def test_a_restart_is_not_taken_for_a_time_out(closing_after, idle_seconds):
    async with closing_after(60) as rig:
        await rig.call()
        await rig.wait(200)
        await rig.call()
        await rig.wait(idle_seconds)
        await rig.restart_upstream()
        restarted_at = rig.now
        await rig.wait(300)
        assert rig.options_since(restarted_at) <= 7
        assert await rig.call()


async def test_learning_that_a_sleep_cut_short_goes_on(closing_after):
    async with closing_after(60) as rig:
        await rig.call()
        await rig.wait(6)
        rig.now += 30
        await rig.wait(300)
        assert len(rig.options_at) <= 8


async def test_a_limit_that_was_raised_is_learned(closing_after):
    async with closing_after(5) as rig:
        await rig.call()
        await rig.wait(30)
        rig.closes_after = 60
        await rig.restart_upstream()
        restarted_at = rig.now
        await rig.wait(300)
        assert rig.options_since(restarted_at) <= 7


@pytest.mark.parametrize("throttled", ["OPTIONS", "call"])
async def test_a_429_stops_it_for_ten_minutes_though_calls_go_on(closing_after, throttled):
    async with closing_after(5) as rig:
        rig.answer_options = lambda request: web.Response(status=429)
        rig.call_status = 429 if throttled == "call" else 200
        for _ in range(6):
            await rig.call()
            rig.call_status = 200
            await rig.wait(99)
        sent = len(rig.options_at)
        assert sent == (throttled == "OPTIONS")
        await rig.wait(20)
        assert len(rig.options_at) == sent + 1


async def test_a_call_takes_the_connection_that_an_options_is_about_to_free(closing_after):
    async with closing_after(5) as rig:
        await rig.call()
        await rig.wait(30)
        (origin,), sent = rig.pool.origins.values(), len(rig.options_at)
        rig.may_answer_options.clear()
        waiting = asyncio.create_task(rig.wait(4))
        await eventually(lambda: len(rig.options_at) > sent)
        origin.limit.connect_seconds = 60
        call = asyncio.create_task(rig.call())
        await asyncio.sleep(0)
        rig.may_answer_options.set()
        assert await call
        await waiting


async def test_an_options_that_finds_the_network_changed_spares_the_next_call(closing_after):
    async with closing_after(60) as rig:
        await rig.call()
        await rig.wait(200)
        await asyncio.gather(rig.call(), rig.call())
        rig.kill_silently()
        await rig.wait(58.8)
        assert not await rig.call()


def hang_up(request):
    request.transport.abort()
    return web.Response()


def answer_and_close(request):
    response = web.Response(status=400)
    response.force_close()
    return response


def answer_at_length(request):
    return web.Response(body=bytes(8 * 2**20))


@pytest.mark.parametrize("answer", [hang_up, answer_and_close, answer_at_length])
async def test_an_origin_that_it_does_not_work_with_is_asked_once_a_minute(closing_after, answer):
    async with closing_after(5) as rig:
        rig.answer_options = answer
        await rig.call()
        await rig.wait(170)
        await rig.call()
        assert (len(rig.options_at), rig.calls_run) == (3, 2)
