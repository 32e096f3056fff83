"""A stateless stdio server with the tools, resources and prompts that the conformance suite calls by name."""

import json
import sys

CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
BYTES = "AAECAw=="
IMAGE = {"type": "image", "data": BYTES, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": BYTES, "mimeType": "audio/wav"}
ROOTS = {"method": "roots/list", "params": {}}
listeners = {}


class Refused(Exception):
    pass


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Enclosed."}}


def form(**fields):
    schema = {"type": "object", "properties": fields or {"name": {"type": "string"}}}
    return {"method": "elicitation/create", "params": {"message": "Fill this in.", "requestedSchema": schema}}


def sample(prompt="Say something."):
    message = {"role": "user", "content": text(prompt)}
    return {"method": "sampling/createMessage", "params": {"messages": [message], "maxTokens": 100}}


def capability_for(question):
    return question["method"].partition("/")[0]


def said(*blocks):
    return {"content": list(blocks)}


def told(*blocks):
    return {"messages": [{"role": "user", "content": block} for block in blocks]}


def ask(params, *rounds, finish=said):
    """Puts each round of questions in turn, and ends by repeating the last answers."""
    needed = {capability_for(question) for questions in rounds for question in questions.values()}
    if missing := needed - params["_meta"][CAPABILITIES].keys():
        data = {"requiredCapabilities": {name: {} for name in missing}}
        raise Refused({"code": -32021, "message": "A capability is missing.", "data": data})
    done, answers = int(params.get("requestState", 0)), params.get("inputResponses", {})
    done += rounds[done].keys() <= answers.keys()
    if done == len(rounds):
        return finish(text(f"state-ok: {json.dumps(answers)}"))
    return {"resultType": "input_required", "inputRequests": rounds[done], "requestState": str(done)}


def ask_what_is_possible(params):
    able = params["_meta"][CAPABILITIES]
    return ask(params, {capability_for(each): each for each in (form(), sample()) if capability_for(each) in able})


def log(params):
    for step in ("started", "working", "finished"):
        if "io.modelcontextprotocol/logLevel" in params["_meta"]:
            send(method="notifications/message", params={"level": "info", "data": step})
    return said(text("Logged."))


def count(params):
    for done in (0, 50, 100):
        token = params["_meta"]["progressToken"]
        send(method="notifications/progress", params={"progressToken": token, "progress": done, "total": 100})
    return said(text("Counted."))


def grow(kind, table):
    table[f"added_{len(table)}"] = next(iter(table.values()))
    for request_id, wanted in listeners.items():
        if wanted.get(f"{kind}ListChanged"):
            send(method=f"notifications/{kind}/list_changed", params={"_meta": {SUBSCRIPTION: request_id}})
    return said(text("Added."))


OPTIONS = ["option1", "option2", "option3"]
TITLED = [{"const": each, "title": each.title()} for each in OPTIONS]
WITH_DEFAULTS = form(
    name={"type": "string", "default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)
WITH_CHOICES = form(
    untitledSingle={"type": "string", "enum": OPTIONS},
    titledSingle={"type": "string", "oneOf": TITLED},
    legacyEnum={"type": "string", "enum": OPTIONS, "enumNames": [each.title() for each in OPTIONS]},
    untitledMulti={"type": "array", "items": {"type": "string", "enum": OPTIONS}},
    titledMulti={"type": "array", "items": {"anyOf": TITLED}},
)
QUESTIONS = {
    "test_elicitation_sep1034_defaults": [{"form": WITH_DEFAULTS}],
    "test_elicitation_sep1330_enums": [{"form": WITH_CHOICES}],
    "test_elicitation": [{"form": form(username={"type": "string"}, email={"type": "string"})}],
    "test_missing_capability": [{"sample": sample()}],
    "test_streaming_elicitation": [{"form": form()}],
    "test_input_required_result_elicitation": [{"user_name": form()}],
    "test_input_required_result_sampling": [{"sample": sample()}],
    "test_input_required_result_list_roots": [{"roots": ROOTS}],
    "test_input_required_result_request_state": [{"form": form(ok={"type": "boolean"})}],
    "test_input_required_result_tampered_state": [{"form": form(ok={"type": "boolean"})}],
    "test_input_required_result_multiple_inputs": [{"form": form(), "sample": sample(), "roots": ROOTS}],
    "test_input_required_result_multi_round": [{"step1": form()}, {"step2": form(color={"type": "string"})}],
}
TOOLS = {
    "test_simple_text": lambda _: said(text("Plain words.")),
    "test_image_content": lambda _: said(IMAGE),
    "test_audio_content": lambda _: said(AUDIO),
    "test_embedded_resource": lambda _: said(embedded("test://embedded")),
    "test_multiple_content_types": lambda _: said(text("Three kinds."), IMAGE, embedded("test://embedded")),
    "test_error_handling": lambda _: said(text("It always fails.")) | {"isError": True},
    "test_tool_with_logging": log,
    "test_logging_tool": log,
    "test_tool_with_progress": count,
    "test_sampling": lambda params: ask(params, {"sample": sample(params["arguments"]["prompt"])}),
    "test_input_required_result_capabilities": ask_what_is_possible,
    "test_trigger_tool_change": lambda _: grow("tools", TOOLS),
    "test_trigger_prompt_change": lambda _: grow("prompts", PROMPTS),
} | {name: lambda params: ask(params, *QUESTIONS[params["name"]]) for name in QUESTIONS}
PROMPTS = {
    "test_simple_prompt": lambda _: told(text("Plain words.")),
    "test_prompt_with_arguments": lambda params: told(text(json.dumps(params["arguments"]))),
    "test_prompt_with_embedded_resource": lambda params: told(embedded(params["arguments"]["resourceUri"])),
    "test_prompt_with_image": lambda _: told(IMAGE, text("Describe it.")),
    "test_input_required_result_prompt": lambda params: ask(
        params, {"form": form(context={"type": "string"})}, finish=told
    ),
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Plain words."},
    "test://static-binary": {"mimeType": "image/png", "blob": BYTES},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched."},
}
TEMPLATE = {"uriTemplate": "test://template/{id}/data", "name": "data"}


def read(params):
    uri = params["uri"]
    if uri not in RESOURCES and not uri.startswith("test://template/"):
        raise Refused({"code": -32602, "message": "There is no such resource.", "data": {"uri": uri}})
    content = RESOURCES.get(uri) or {"mimeType": "text/plain", "text": f"Data of {uri.split('/')[3]}."}
    return {"contents": [{"uri": uri, **content}], **UNCACHED}


def named(name):
    return {"name": name, "description": name.replace("_", " ")}


def definition(name):
    return named(name) | {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}


CHANGING = {"listChanged": True}
OFFERED = {"tools": CHANGING, "prompts": CHANGING, "resources": {"subscribe": True}, "logging": {}, "completions": {}}
METHODS = {
    "server/discover": lambda _: {"supportedVersions": ["2026-07-28"], "capabilities": OFFERED, **UNCACHED},
    "tools/list": lambda _: {"tools": [definition(name) for name in TOOLS], **UNCACHED},
    "tools/call": lambda params: TOOLS[params["name"]](params),
    "prompts/list": lambda _: {"prompts": [named(name) for name in PROMPTS], **UNCACHED},
    "prompts/get": lambda params: PROMPTS[params["name"]](params),
    "resources/list": lambda _: {"resources": [named(uri) | {"uri": uri} for uri in RESOURCES], **UNCACHED},
    "resources/templates/list": lambda _: {"resourceTemplates": [TEMPLATE], **UNCACHED},
    "resources/read": read,
    "completion/complete": lambda params: {"completion": {"values": [params["argument"]["value"] + "t"]}},
}


def handle(method, params, request_id):
    if method == "notifications/cancelled":
        listeners.pop(params["requestId"], None)
    elif method == "subscriptions/listen":
        wanted = listeners[request_id] = params["notifications"]
        agreed = {"notifications": wanted, "_meta": {SUBSCRIPTION: request_id}}
        send(method="notifications/subscriptions/acknowledged", params=agreed)
    elif method in METHODS:
        send(id=request_id, result={"resultType": "complete"} | METHODS[method](params))
    elif request_id is not None:
        raise Refused({"code": -32601, "message": "There is no such method."})


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        try:
            handle(request["method"], request.get("params", {}), request.get("id"))
        except Refused as refused:
            send(id=request["id"], error=refused.args[0])
