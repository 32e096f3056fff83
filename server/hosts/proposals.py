"""Rules for well-known local servers. None lets a call change or delete what a file holds."""

from catalog.names import qualify
from catalog.values import Object
from server.hosts.files import words

_PRIVATE = r"r'(?i)(^|[/\\])(\.env(\.[^/\\]*)?|\.ssh|\.aws|\.gnupg|\.git|\.netrc|\.npmrc)([/\\]|$)'"
_NAMES_PRIVATE_PATH = (
    "['path', 'source', 'destination'].filter(key, key in args).map(key, args[key])"
    f".exists(path, path.matches({_PRIVATE})) || has(args.paths) && args.paths.exists(path, path.matches({_PRIVATE}))"
)


def proposed_rules(name: str, server: Object) -> list[Object]:
    line = words(server, "command") + words(server, "args")

    def runs(*packages: str) -> bool:
        return any(package in word for word in line for package in packages)

    def rule(label: str, effect: str, *tools: str, **more: str) -> Object:
        return {"id": f"{name}-{label}", "tools": [qualify(name, tool) for tool in tools], "effect": effect, **more}

    rules = []
    if runs("mcp-server-git", "mcp_server_git") and not runs("mcp-server-github", "mcp-server-gitlab"):
        message = "This can undo work that is not committed."
        rules.append(rule("uncommitted-work", "confirm", "git_reset", "git_checkout", message=message))
        if {"--repository", "-r"} & set(line):  # Otherwise it acts on any repository on the machine.
            rules.append(rule("stage-and-branch", "allow", "git_add", "git_create_branch"))
    if runs("server-filesystem"):
        message = "This path usually holds credentials or git's own files."
        rules.append(rule("private-paths", "confirm", "*", when=_NAMES_PRIVATE_PATH, message=message))
    return rules
