import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.util.search_words import terms_of, words_of


def finds(query, text):
    terms = terms_of(query)
    return bool(terms) and all(term.is_in(words_of(text)) for term in terms)


@pytest.mark.parametrize(
    ("query", "found", "not_found"),
    [
        ("deploy/api", "kubectl scale deploy/api-7f9.", "deploy/worker talks to the api"),
        ("api", "restart deploy/api", "rapid"),
        ("10.0.0.5", "dial 10.0.0.5:443", "dial 10.0.0.50"),
        ("KubePodCrashLooping", "kube pod crash looping", "KubePodNotReady"),
        ("kubepodcrashlooping", '"KubePodCrashLooping"', "KubePodNotReady"),
        ("CrashLoop", "KubePodCrashLooping", "crash"),
        ("stopped pods", "Stop the pod", "stop the node"),
        ("GROSSE cafe", "Größe, café", "klein"),
        ("ДИСК", "диск полон", "риск"),
        ("磁盘", "api的磁盘满了", "盘点磁带"),
        ("ディスク", "ﾃﾞｨｽｸがいっぱい", "デスク"),
        ("디스크", "디스크가 가득", "리스크"),
        ("डिस्क", "डिस्क भर गई", "डेस्क"),
        ("ดิสก์", "พื้นที่ดิสก์เต็ม", "เต็ม"),
        ("“disk” NOT full*", "disk not full", "disk"),
    ],
)
def test_a_query_finds_what_people_would_expect(query, found, not_found):
    assert finds(query, found) and not finds(query, not_found)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text())
def test_any_text_finds_itself_and_no_word_can_change_a_query(text):
    words = words_of(text)
    assert all(term.spellings and term.is_in(words) for term in terms_of(text))
    for word in words:
        assert word.split() == [word] and len(word.encode()) < 2000
        assert all(char.isalnum() for char in word if char.isascii())
