from runtime.util.backoff import Backoff


def test_waits_double_up_to_the_longest_and_start_again_after_a_reset():
    backoff = Backoff(1, 5)
    assert [backoff.next() for _ in range(5)] == [1, 2, 4, 5, 5]
    backoff.reset()
    assert [backoff.next(at_least=30), backoff.next()] == [30, 2]


def test_jitter_takes_at_most_half_and_never_undercuts_the_server():
    waits = {Backoff(8, 8, jitter=True).next() for _ in range(50)}
    assert len(waits) > 1
    assert all(4 <= wait <= 8 for wait in waits)
    assert Backoff(8, 8, jitter=True).next(at_least=9) == 9
