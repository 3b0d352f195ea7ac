import unicodedata

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from streaming_bls.features import tokeniser
from streaming_bls.features.tokeniser import tokenise


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("He runs.", "He runs ."),
        ("I can't, won’t and cannot go", "I ca n't , wo n’t and can not go"),
        ("John's dogs' shouldn't've I'M", "John 's dogs ' should n't 've I 'M"),
        ("O'Neil at five o'clock, 'really'", "O'Neil at five o'clock , ' really '"),
        ("l'homme qu’il aime aujourd'hui", "l' homme qu’ il aime aujourd'hui"),
        ("all's well, all'ora", "all 's well , all' ora"),
        ("Dr. Li of AT&T left the U.S. at 5:30 p.m.", "Dr. Li of AT&T left the U.S. at 5:30 p.m."),
        ("$1,200.50 (3.5%) well-known", "$ 1,200.50 ( 3.5 % ) well - known"),
        ("See https://a.example/b_(c)?d=1, ok?!", "See https://a.example/b_(c)?d=1 , ok ?!"),
        ("(www.example.org/x).", "( www.example.org/x ) ."),
        ("jo.b@mail.example. @jo_b #día :-) <3", "jo.b@mail.example . @jo_b #día :-) <3"),
        ("ok👍🏽👨‍👩‍👧🇫🇷1️⃣", "ok 👍🏽 👨‍👩‍👧 🇫🇷 1️⃣"),
        ("我用iPhone15。", "我 用 iPhone15 。"),
        ("東京へコーヒー", "東 京 へ コ ー ヒ ー"),
        ("สวัสดี", "ส วั ส ดี"),
        ("नमस्ते दुनिया। 안녕 세상", "नमस्ते दुनिया । 안녕 세상"),
        ("می\u200cروم، خوب؟", "می\u200cروم ، خوب ؟"),
        ("\ufeffOne.\r\n\r\nTwo\u2028three\xa0four\u200bfive\0", "One . Two three four five"),
        ("<b>x</b>", "< b > x < / b >"),
        (" \n", ""),
    ],
)
def test_tokens(text, tokens):
    assert tokenise(text)[0] == tokens.split()


def test_decomposed_accents_split_alike():
    text = "L'été à Zürich, É.U. #café 한글 がぎ José's"
    decomposed = tokenise(unicodedata.normalize("NFD", text))[0]
    assert [unicodedata.normalize("NFC", token) for token in decomposed] == tokenise(text)[0]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text() | st.text("an't.@#:/w \n1😀\u200d\u0301中"))
def test_offsets_point_at_the_tokens_and_nothing_visible_is_lost(text):
    tokens, offsets = tokenise(text)
    assert [text[start:end] for start, end in offsets] == tokens
    assert all(token and token == token.strip() for token in tokens)
    invisible = regex.compile(r"[\s\p{Cc}\p{Cf}]")
    assert invisible.sub("", "".join(tokens)) == invisible.sub("", text)
    units = text.encode("utf-16-le")
    in_units = tokenise(text, "utf16")[1]
    assert [units[2 * start : 2 * end].decode("utf-16-le") for start, end in in_units] == tokens


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(["cannot", "Mr", "a", "n't", "1", *",.@ 中，\u0301\u200d"])))
def test_the_quick_path_agrees_with_the_rules(pieces):
    slow = regex.compile(
        tokeniser._token(3).pattern.replace(f"{tokeniser._PLAIN}|", ""), regex.VERSION1
    )
    assert slow.pattern != tokeniser._token(3).pattern
    assert tokeniser._token(3).findall("".join(pieces)) == slow.findall("".join(pieces))


def test_it_splits_web_text_much_as_the_treebank_does(data_folder):
    right = found = wanted = 0
    for block in (data_folder / "ewt/en_ewt-ud-dev.conllu").read_text().strip().split("\n\n"):
        text = regex.search(r"^# text = (.*)", block, regex.M)[1]
        gold, end = set(), 0
        for form in regex.findall(r"^\d+\t([^\t]+)", block, regex.M):
            start = text.index(form, end)
            gold.add((start, end := start + len(form)))
        offsets = tokenise(text)[1]
        right += len(gold.intersection(offsets))
        found, wanted = found + len(offsets), wanted + len(gold)
    assert 2 * right / (found + wanted) > 0.97
