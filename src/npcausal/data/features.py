"""Effect modifiers as a learner's covariates, encoded in the same way for new rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from npcausal._typing import Columns, FloatArray
from npcausal.data.containers import Variable
from npcausal.data.covariates import Encoded, complete, filled_like, medians_of
from npcausal.data.modifiers import Schema
from npcausal.data.sample import Covariates
from npcausal.data.values import refuse_gaps


@dataclass(frozen=True, eq=False)
class Features:
    """Indicators for groups, and for gaps the fitted rows' medians with a flag."""

    schema: Schema
    layout: Covariates  # without rows
    medians: FloatArray

    @classmethod
    def learn(cls, given: Variable) -> tuple[Features, Covariates]:
        """The encoding, and the given rows under it."""
        schema = Schema.of(given, [])
        encoded = _encoded(schema, given)
        x = complete(encoded, [])
        medians = medians_of(x)
        frame = None if x.frame is None else x.frame.iloc[:0].copy()
        return cls(schema, replace(x, matrix=x.matrix[:0].copy(), frame=frame), medians), x

    def encode(self, new: Columns) -> tuple[Covariates, pd.Index]:
        """New rows, and their labels. A gap is allowed wherever the fitted rows had some."""
        given = self.schema.find(new)
        encoded, flags, index = (
            _encoded(self.schema, given),
            self.layout.gap_flags,
            given.frame.index,
        )
        gaps = np.isnan(encoded.matrix)
        for column in self.layout.informative:
            if column < gaps.shape[1] and column not in flags:
                title = given.title_of(encoded.sources[column])
                refuse_gaps(gaps[:, column], index, title, " The fitted rows had no gaps in it.")
        return filled_like(encoded, self.layout, self.medians), index


def _encoded(schema: Schema, given: Variable) -> Encoded:
    columns: list[FloatArray] = []
    names: list[str] = []
    sources = []
    for source, (name, column) in enumerate(schema.clean(given, allow_gaps=True).items()):
        groups = schema.levels.get(str(name))
        if not groups:  # numbers, or nothing but gaps
            parts = {str(name): column.to_numpy(dtype=float, na_value=np.nan)}
        else:
            parts = {
                f"{name}={group}": np.where(column.isna(), np.nan, column == group)
                for group in groups[len(groups) == 2 :]
            }
        columns += parts.values()
        names += parts
        sources += [source] * len(parts)
    matrix = np.column_stack(columns)
    return Encoded(given, matrix, names, np.array(sources), bool(np.isnan(matrix).any()))
