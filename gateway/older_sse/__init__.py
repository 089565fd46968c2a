"""Upstreams on the HTTP+SSE transport of 2024-11-05, offered as streamable HTTP.

There, a GET stream opens with an `endpoint` event, messages are POSTed to that address, and
every answer comes on the stream. Each harness session gets a stream of its own.
"""
