"""A small shop: two MCP servers on one SQLite database, `orders` and `helpdesk`.

Like many internal services, it trusts its caller: it never asks whose order it is, or whether it has seen a request
before. Toolkeeper adds that, from `toolkeeper.yaml` alone.
"""
