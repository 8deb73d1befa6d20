"""What rows carry with them, so that they can be shards again after `datasets` has filtered or mapped them."""

import json
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from ssm_hf.description import Description
from ssm_hf.formats.spool import blocks
from ssm_hf.recipes import Recipe


@dataclass(frozen=True)
class Origin:
    """The shards that a data set's rows came from."""

    description: Description
    recipe: Recipe | None

    def added_to(self, batch: pa.RecordBatch, first_row: int, group: str | None) -> pa.RecordBatch:
        """The batch with the columns `row`, `group` and `checksum`."""
        features = batch["features"].flatten().to_numpy().reshape(len(batch), -1)
        columns = {
            "row": pa.array(np.arange(first_row, first_row + len(batch))),
            "group": pa.repeat(pa.scalar(group, pa.string()), len(batch)),
            "checksum": pa.array(checksums(features), pa.int64()),
        }
        for name, values in columns.items():
            batch = batch.append_column(name, values)
        # Of a file's metadata, `datasets` keeps only the columns' types. Each has an id that is free for any text.
        text = json.dumps({"description": self.description.to_dict(), "recipe": self.recipe and self.recipe.to_dict()})
        types = {"row": {"_type": "Value", "dtype": "int64", "id": text}}
        return batch.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": types}})})

    @classmethod
    def of_column(cls, row_type: object) -> Self | None:
        """From the type of a data set's `row` column, unless that is somebody else's."""
        try:
            values = json.loads(getattr(row_type, "id", ""))
            recipe = Recipe.model_validate(values["recipe"]) if values["recipe"] else None
            return cls(Description.from_dict(values["description"]), recipe)
        except (ValueError, KeyError, TypeError):
            return None


def checksums(features: np.ndarray) -> list[int]:
    """One for each row. While they hold, the rows are those that the description's extractor makes."""
    return [zlib.crc32(row) for block in blocks(features) for row in np.ascontiguousarray(block, np.float32)]
