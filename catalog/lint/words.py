"""What lint knows of English and Chinese. Text in another language raises none of the findings that need this."""

import re
from functools import lru_cache

from catalog.risk import WRITE_VERBS
from catalog.search.terms import terms

READ_VERBS = frozenset(
    {
        *("browse", "check", "count", "describe", "display", "fetch", "find", "get", "inspect", "list", "look"),
        *("lookup", "preview", "query", "read", "retrieve", "return", "search", "show", "view"),
        *("calculate", "compute", "estimate"),
    }
)
DESTRUCTIVE_VERBS = frozenset({"delete", "destroy", "drop", "erase", "kill", "overwrite", "purge", "terminate", "wipe"})
_OTHER_CHANGES = (
    "archive assign book buy change charge clear close commit consume deploy execute install lock mark merge mutate "
    "pay persist post push record refund register replace reserve restart run start stop store switch transfer trigger"
)
_CHANGE_TERMS = frozenset(terms(" ".join([*WRITE_VERBS, _OTHER_CHANGES, "sent written made"])))
_CHINESE_VERBS = {
    **dict.fromkeys(("查询", "获取", "查看", "搜索", "检索", "列出", "读取", "查找", "返回", "显示", "检查"), "get"),
    **dict.fromkeys(("删除", "销毁", "清空", "抹除"), "delete"),
    **dict.fromkeys(("创建", "新建", "新增", "添加", "上传", "发送", "提交", "发布"), "create"),
    **dict.fromkeys(("修改", "更新", "写入", "保存", "取消", "移除", "重置", "编辑", "设置"), "update"),
}
_CHINESE_CHANGES = (
    *(word for word, verb in _CHINESE_VERBS.items() if verb != "get"),
    *("支付", "扣", "退款", "转账", "预订", "下单", "执行", "标记", "关闭", "启动", "停止", "更改"),
)
# The verb that a description opens with, after "This tool", or after a clause such as 根据订单号 (by order number).
_OPENING = re.compile(
    r"\W{0,9}(?:(?:use )?this (?:tool|function) (?:to |will )?)?(?:(?:permanently|recursively) )?(?P<english>[a-z]+) "
    rf"|\W{{0,9}}(?:(?:[该此本]工具)?用于|(?:根据|按|通过)\w{{1,12}}?|永久|批量)?(?P<chinese>{'|'.join(_CHINESE_VERBS)})"
)
_FILLER = frozenset(
    terms(
        "tool function method api endpoint helper utility wrapper handler handle process manage perform execute run "
        "call use get do data info information thing stuff item object input output result request operation action "
        "task various general generic misc something given specified useful todo tbd description placeholder"
    )
)
_CHINESE_FILLER = re.compile(
    "工具|函数|方法|接口|处理|管理|执行|调用|使用|用于|获取|查询|数据|信息|内容|结果|请求|操作|任务|功能|相关|各种|通用"
    "|一些|一个|这个|进行|[的该此是和]"
)
_NAME_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|[^\W\d_A-Za-z]+")
_VOWELLESS = re.compile("[b-df-hj-np-tv-xz]{2,5}")
_CLIPPED = frozenset({"acct", "addr", "amt", "cust", "dept", "inv", "ord", "qty", "qry", "usr", "val", "uid", "upd"})
_WELL_KNOWN = frozenset(
    {
        *("bcc", "cc", "cmd", "css", "csv", "cwd", "db", "dns", "ftp", "gcp", "gps", "html", "http", "https", "jpg"),
        *("js", "jwt", "kb", "km", "llm", "lng", "mb", "mcp", "md", "mp", "ms", "nft", "npm", "pdf", "png", "ppt"),
        *("pptx", "pr", "prs", "rgb", "rpc", "rss", "sdk", "sms", "smtp", "sql", "src", "ssh", "ssl", "svg", "tcp"),
        *("tls", "ts", "ttl", "tts", "tv", "txt", "vm", "vpc", "vs", "www", "xls", "xlsx", "xml"),
    }
)


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _NAME_WORD.findall(name))


def opening_verb(description: str) -> str | None:
    """The verb of reading or writing that a description opens with, as an English infinitive."""
    if not (found := _OPENING.match(description[:80].lower())):
        return None
    if found["chinese"]:
        return _CHINESE_VERBS[found["chinese"]]
    word = found["english"]
    forms = (word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y")
    return next((form for form in forms if form in READ_VERBS or form in WRITE_VERBS), None)


def name_verb(words: tuple[str, ...]) -> str | None:
    """The first verb of a name, which may follow its product or object: `git_reset`, `user_delete`."""
    return next((word for word in words if word in READ_VERBS or word in WRITE_VERBS), None)


def mentions_change(description: str) -> bool:
    return not _CHANGE_TERMS.isdisjoint(terms(description)) or any(word in description for word in _CHINESE_CHANGES)


def specific_terms(description: str) -> set[str]:
    """Its terms, less those that would fit any tool."""
    return set(terms(_CHINESE_FILLER.sub(" ", description))) - _FILLER


def is_abbreviation(word: str) -> bool:
    return word in _CLIPPED or (word not in _WELL_KNOWN and _VOWELLESS.fullmatch(word) is not None)


def spells_out(text: str, abbreviation: str) -> bool:
    """Whether the text has a longer word with these letters in order, these initials, or uses it as an acronym."""
    words = re.findall("[a-z]+", text.lower())
    if abbreviation.upper() in text or abbreviation in "".join(word[0] for word in words):
        return True
    longer = (iter(word) for word in words if word[0] == abbreviation[0] and len(word) > len(abbreviation))
    # An x stands for any letters: txn, ctx.
    return any(all(letter in letters for letter in abbreviation.replace("x", "")) for letters in longer)
