"""A page as its reader sees it."""

import re
from html import unescape


def words(page):
    markup = re.sub(r"<(style|script).*?</\1>", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    return " ".join(unescape(re.sub("<[^>]+>", " ", markup)).split())
