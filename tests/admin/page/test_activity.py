import re

from playwright.sync_api import expect

from tests.support.tool_upstream import call


def lines(tab):
    return tab.page.locator("tbody tr")


def total(tab, chart):
    return tab.page.get_by_role("figure").filter(has_text=chart).locator("strong")


def test_the_log_is_live_and_filters(tab, served, upstream):
    served.add_server("wiki", upstream.url)
    served.add_server("refused", upstream.url, {"x-api-key": "wrong"})
    first, second = served.add_client("first"), served.add_client("second")
    call(served, first, "wiki", name="search")
    tab.go("Activity")
    expect(total(tab, "Calls")).to_have_text("1")
    call(served, second, "wiki", name="get_page")
    call(served, first, "refused", name="delete_page")
    expect(lines(tab)).to_contain_text(["delete_page", "get_page", "search"])
    expect(total(tab, "Calls")).to_have_text("3")
    expect(total(tab, "Errors")).to_have_text("1")
    expect(total(tab, "Mean latency")).to_have_text(re.compile(r"\d"))

    for label, value, tool in [
        ("Server", "refused", "delete_page"),
        ("Client", "second", "get_page"),
        ("Status", "failed", "delete_page"),
    ]:
        tab.field(label).select_option(value)
        expect(lines(tab)).to_have_text([re.compile(tool)])
        expect(total(tab, "Calls")).to_have_text("1")
        tab.field(label).select_option("")
    tab.field("Tool").fill("_page")
    expect(lines(tab)).to_have_count(2)
    tab.field("Tool").fill("no such")
    expect(tab.page.get_by_text("No request matches")).to_be_visible()


def test_older_lines_are_paged_in(tab, served):
    token = served.add_client()
    for number in range(60):
        call(served, token, "missing", name=f"tool-{number}-")
    tab.go("Activity")
    expect(lines(tab)).to_have_count(50)
    tab.button("Show older").click()
    expect(lines(tab)).to_contain_text([f"tool-{number}-" for number in reversed(range(60))])
    call(served, token, "missing", name="while-paused")
    tab.button("Resume").click()
    expect(lines(tab)).to_have_count(61)


def test_a_session_is_ended_and_the_audit_trail_says_so(tab, served, upstream):
    served.add_server("wiki", upstream.url)
    token = served.add_client("robot")
    session = {
        "Mcp-Session-Id": call(served, token, "wiki", "initialize").headers["Mcp-Session-Id"]
    }
    tab.go("Activity", "Sessions")
    tab.button("End the session of robot with wiki").click()
    expect(tab.page.get_by_text("No session is open")).to_be_visible()
    assert call(served, token, "wiki", "tools/list", session).status == 404
    tab.go("Audit trail")
    expect(tab.row("session.end")).to_contain_text("page:api:admin")
