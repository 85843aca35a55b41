"""Markdown and diffs: all of the text is shown, and none of it is obeyed."""

import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from turnkeeper.console.arguments import LONGEST_COMPARED, argument_lines
from turnkeeper.console.chat.markdown import GrowingMarkdown, markdown
from turnkeeper.console.chat.paragraphs import GUTTER, wrapped

FRAGMENTS = ["\n", "\n\n", "# ", "- ", "1. ", "> ", "```", "`", "*", "**", "|", "|-|-|\n", "    ", "\t", "a", "b ", "!"]
FRAGMENTS += ["[", "](", ")", "<", ">", "\\", "\r", "\x1b[2J", "&#27;", "&#x202e;", "&#10;", "[@click=app.quit]", "[/]"]


def lines(paragraphs, width=40):
    return [line.plain[GUTTER:].rstrip() for each in paragraphs for line in wrapped(each, width)]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("# A\n*b* **c** `d_*e*`\nf", ["A", "", "b c d_*e*", "f"]),
        ("3. a\n   - " + "word " * 7 + "\n4. b", ["3. a", "   • word word word word word", "     word word", "4. b"]),
        ("> a\n>\n> b", ["│ a", "│", "│ b"]),
        ("```py\nif a:\n\n\t*b*", ["  if a:", "", "      *b*"]),
        ("a|long\n-|-\n**漢字**|c", ["a    │ long", "漢字 │ c"]),
        ("[bank](http://a.example) ![b](c)", ["bank (http://a.example) b (c)"]),
        ("<b>a</b> <!-- b -->\n\n[c]: d", ["<b>a</b> <!-- b -->", "", "[c]: d"]),
        ("[b]a[/] &#x202e; \x1b[2J", [r"[b]a[/] \u202e \x1b[2J"]),
        (">" * 25 + " deep", [">" * 25 + " deep"]),
    ],
)
def test_markdown_reads_as_it_was_meant(source, shown):
    assert lines(markdown(source)) == shown


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30))
@example(["*" * 3000, "a", "*" * 3000])
@example(["![" * 300, "a", "](b)" * 300])
@example(["a\n\n", "b\n\n", "- c\n", "\n", "-", " d\n\n", "e|f\n", "-|-\n", "g|h\n\n", "i"])
def test_no_markdown_makes_a_link_or_an_escape_and_streaming_ends_the_same(pieces):
    whole, growing = markdown("".join(pieces)), GrowingMarkdown()
    for line in (line for each in whole for line in wrapped(each, 40)):
        assert not re.search("[\x00-\x1f\x7f-\x9f\u202e]", line.plain)
        assert not any(re.search("link|@", span.style) for span in line.spans)
    for count in range(len(pieces) + 1):
        streamed = growing.paragraphs("".join(pieces[:count]))
    assert lines(streamed) == lines(whole)


@pytest.mark.parametrize(
    ("args", "shown"),
    [
        (
            {"title": "Edit", "diffs": [{"path": "a", "old_text": "x\ny\n", "new_text": "x\n\x1b[2J\r\n"}]},
            ['path: "a"', "@@ -1,2 +1,2 @@", " x", "-y", r"+\x1b[2J\r", 'title: "Edit"'],
        ),
        ({"old_text": None, "new_text": "x", "mode": 7}, ["@@ -0,0 +1 @@", "+x", "mode: 7"]),
        ({"old_string": "x\n", "new_string": "x"}, ["@@ -1 +1 @@", "-x", "+x", "\\ No newline at the end"]),
        ({"patch": "@@ -1 +1 @@\n-x\n+y\n"}, ["@@ -1 +1 @@", "-x", "+y"]),
        ({"diffs": [1], "old_text": 2, "new_text": "x"}, ["diffs: [1]", "old_text: 2", 'new_text: "x"']),
        ({"a\n+b": "c"}, [r'a\n+b: "c"']),
        ([1], ["[1]"]),
    ],
)
def test_an_approver_sees_every_argument_and_a_change_as_a_diff(args, shown):
    assert [text for text, _ in argument_lines(args)] == shown


def test_a_text_too_long_to_compare_is_shown_whole():
    kinds = [kind for _, kind in argument_lines({"old_text": "x\n" * (LONGEST_COMPARED + 1), "new_text": "y"})]
    assert (kinds.count("removed"), kinds.count("added")) == (LONGEST_COMPARED + 1, 1)
