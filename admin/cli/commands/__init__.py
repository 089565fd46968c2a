"""One module a topic, each with a `COMMANDS` list.

Every run imports them all, so anything slower to load than click is imported inside a command.
"""
