"""A pydantic model is compared as its JSON."""

from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, HttpUrl, RootModel, computed_field, field_serializer

from evalstand.scorers import exact, json_fields, json_schema


class Stop(BaseModel):
    arrives_at: datetime = Field(alias="arrivesAt")


class Trip(BaseModel):
    model_config = ConfigDict(extra="forbid")
    id: UUID
    stops: list[Stop]
    length: timedelta
    price: Decimal
    link: HttpUrl
    tags: set[str]
    seats: int = Field(validation_alias=AliasChoices("seatCount", "n"), serialization_alias="places")
    code: int = Field(exclude=True)
    note: str = None

    @computed_field
    @property
    def stop_count(self) -> int:
        return len(self.stops)

    @field_serializer("seats", when_used="json")
    def in_words(self, seats):
        return f"{seats} seats"


SOURCE = """{"id": "123E4567-E89B-12D3-A456-426614174000", "stops": [{"arrivesAt": "2024-03-01T10:00:00.000+00:00"}],
"length": "PT90M", "price": 12.50, "link": "https://example.com", "tags": ["b", "a"], "seatCount": 2, "code": 7}"""
TRIP = Trip.model_validate_json(SOURCE)
all_fields = json_fields(require_all=True)


@pytest.mark.parametrize(
    "expected", [SOURCE, TRIP, TRIP.model_dump(), TRIP.model_dump_json(), TRIP.model_dump_json(by_alias=True)]
)
def test_a_model_matches_the_json_that_it_read_or_writes(expected):
    assert all_fields(TRIP, expected).passed is True


def test_a_model_that_differs_is_still_wrong():
    assert all_fields(TRIP, SOURCE.replace("+00:00", "+01:00")).metadata["wrong"] == ["stops"]
    assert all_fields(TRIP, SOURCE.replace('"b"', '"c"')).metadata["wrong"] == ["tags"]


def test_a_default_of_an_expected_model_is_expected():
    class Order(BaseModel):
        item: str
        count: int = 1

    assert all_fields({"item": "a", "count": 2}, Order(item="a")).value == 0.5


def test_an_instance_is_valid_against_its_own_schema():
    assert json_schema(Trip.model_json_schema())(TRIP).passed is True
    stops = RootModel[list[Stop]]
    assert json_schema(stops.model_json_schema())(stops(TRIP.stops)).passed is True
    assert json_schema(stops.model_json_schema())(TRIP.stops).passed is True
    assert json_schema(Stop.model_json_schema())(TRIP).passed is False


def test_exact_compares_a_model_with_its_json():
    assert exact(TRIP.stops[0], {"arrivesAt": "2024-03-01T10:00:00Z"}).passed is True
    assert exact(TRIP.stops[0], {"arrivesAt": "2024-03-02T10:00:00Z"}).passed is False


def test_exact_accepts_a_model_for_the_json_that_it_was_parsed_from():
    class Invoice(BaseModel):
        sent_at: datetime = Field(alias="sentAt")
        totals: list[Decimal]

    written = {"sentAt": "2026-01-02T10:00:00+00:00", "totals": [1.1, "2.50"]}
    invoice = Invoice.model_validate(written)
    assert exact(invoice, written).passed is exact(written, invoice).passed is True
    for wrong in ({"sentAt": "2026-01-02T10:00:00+01:00"}, {"totals": [1.1, "2.51"]}, {"totals": [1.1]}, {"more": 1}):
        assert exact(invoice, written | wrong).passed is False
