"""Pages through a list by id, which costs the same on the last page as on the first."""

from typing import Annotated, Generic, TypeVar

from django.db.models import Model, QuerySet
from ninja import Field, Schema
from pydantic import BaseModel, StringConstraints

T = TypeVar("T")
M = TypeVar("M", bound=Model)

# Text that a database can be asked about.
Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$", max_length=2000)]


class Cursor(Schema):
    after: int | None = Field(None, ge=0, lt=2**63, description="The `next` of the page before.")
    limit: int = Field(50, ge=1, le=1000)


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: int | None = Field(description="Pass it as `after` for the next page. Null on the last page.")


def page_of(rows: QuerySet[M], cursor: Cursor, order: str = "-pk") -> tuple[list[M], int | None]:
    """Return the rows of one page and its `next`. `order` names a unique integer field."""
    field = order.lstrip("-")
    if cursor.after is not None:
        rows = rows.filter(**{f"{field}__{'lt' if order.startswith('-') else 'gt'}": cursor.after})
    found = list(rows.order_by(order)[: cursor.limit + 1])
    return found[: cursor.limit], getattr(found[cursor.limit - 1], field) if len(found) > cursor.limit else None
