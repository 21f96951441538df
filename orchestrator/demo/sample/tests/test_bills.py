from bills import split


def test_an_even_bill() -> None:
    assert split(900, 3) == [300, 300, 300]


def test_no_cent_is_lost() -> None:
    assert split(1000, 3) == [334, 333, 333]
    assert split(1001, 3) == [334, 334, 333]
