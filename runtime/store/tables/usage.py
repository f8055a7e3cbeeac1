"""Totals for each UTC day. They are never pruned, so they outlast the turns that they count."""

from datetime import date

from sqlalchemy import BigInteger
from sqlmodel import Field, SQLModel


class DailySpend(SQLModel, table=True):
    __tablename__ = "daily_spend"

    day: date = Field(primary_key=True)
    channel: str = Field(primary_key=True)
    person: str = Field(primary_key=True)  # This is empty if the turn was pruned before totals were kept.
    model: str = Field(primary_key=True)
    requests: int
    input_tokens: int = Field(sa_type=BigInteger)
    output_tokens: int = Field(sa_type=BigInteger)
    cached_tokens: int = Field(sa_type=BigInteger)
    usd: float
    unpriced: int  # These requests have no known price, so `usd` leaves them out.
    estimated: int  # The provider gave no token counts for these requests.
    estimated_tokens: int = Field(sa_type=BigInteger)


class DailyWait(SQLModel, table=True):
    """Counts the prompts that closed on one day after waiting for about the same time."""

    __tablename__ = "daily_wait"

    day: date = Field(primary_key=True)
    seconds: float = Field(primary_key=True)  # This has two significant digits.
    prompts: int
    longest: float


class TotalsStart(SQLModel, table=True):
    """If records were pruned before totals were kept, its one row has the first day that is whole."""

    __tablename__ = "totals_start"

    day: date = Field(primary_key=True)
