"""What the generator yields."""
import dataclasses


@dataclasses.dataclass(frozen=True)
class Statement:
    sql: str
    ordered: bool = False  # The order of its rows is defined.
    many_rows: bool = False  # Of the constraints that its rows violate, any may be the one that is reported.
    cluster_only: bool = False  # It changes where rows are or how they are found, which no result may show.
