import re

from playwright.sync_api import expect

from tests.support.tool_upstream import call


def copied(tab, what):
    tab.button(f"Copy {what}").click()
    expect(tab.page.get_by_text(f"Copied {what}.")).to_be_visible()
    return tab.page.evaluate("navigator.clipboard.readText()")


def test_create_limit_and_revoke(tab, served, upstream):
    served.add_server("wiki", upstream.url)
    served.add_server("other", upstream.url)
    tab.go("Clients")
    tab.open_dialog("Create client")
    tab.field("Name").fill("robot")
    tab.field("Servers").fill("wiki, no_such")
    tab.button("Create client").click()
    expect(tab.field("Servers")).to_have_attribute("aria-invalid", "true")
    tab.field("Servers").fill("wiki")
    tab.field("Expires").fill("30d")
    tab.button("Create client").click()
    token = copied(tab, "the token")
    tab.check_looks()
    tab.submit("Done")
    assert token not in tab.readable()
    assert [call(served, token, s, name="search").status for s in ("wiki", "other")] == [200, 404]
    expect(tab.row("robot")).to_contain_text(re.compile("just now.*in 30 days"))

    tab.open_dialog("Limits of robot")
    tab.field("Deny").fill("search")
    tab.field("Calls a minute").fill("5")
    tab.submit("Save")
    expect(tab.row("robot")).to_contain_text(re.compile("wiki.*5/min.*in 30 days"))
    assert call(served, token, "wiki", name="search").json["result"]["isError"]

    tab.open_dialog("Revoke robot")
    tab.submit("Revoke")
    expect(tab.page.get_by_text("No clients yet")).to_be_visible()
    assert call(served, token, "wiki", name="search").status == 401
    tab.expect_refusals(400)


def test_connect_gives_the_command_and_the_config(tab, served):
    served.add_server("wiki", "https://mcp.example.com", {"x-api-key": "canary-0123456789"})
    served.add_server("ruled", "https://mcp.example.com", project="shop", pinned=True)
    tab.go("Connect")
    assert f"{served.url}/mcp/wiki" in copied(tab, "the config")
    tab.field("Harness").select_option("codex")
    tab.field("Scope").select_option("shop")
    tab.field("Mode").select_option("direct")
    expect(tab.page.get_by_text("Skipped ruled")).to_be_visible()
    assert copied(tab, "the command") == "hushgate install codex --mode direct --project shop"
    config = copied(tab, "the config")
    assert "[mcp_servers.wiki]" in config and "canary" not in config
    tab.field("Include servers with tool rules").check()
    expect(tab.page.get_by_text("[mcp_servers.ruled]")).to_be_visible()
