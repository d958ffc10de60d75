"""Formulas for working models: the columns that they read, and their terms.

A formula is code, so only text that the caller wrote as one is parsed. Names and labels from the
data never are.
"""

import ast
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
lazy from formulaic import Formula, ModelSpec, SimpleFormula, model_matrix
lazy from formulaic.errors import DataMismatchWarning
lazy from formulaic.parser.types import Factor, Term

from npcausal._typing import Columns, FloatArray
from npcausal.data.lookup import Source
from npcausal.data.messages import in_rows
from npcausal.data.values import folded, label_of

INTERCEPT = "Intercept"
_FORMULA_SIGNS = re.compile(r"[~+*:(`]")
_BUILT_IN = ("np", "contr", "int", "float", "str", "Treatment", "Sum", "Poly", "Helmert", "Diff")


def formula_in(v: Columns, *sources: Source) -> str | None:
    """`v` if it is a formula. A column's name is never one, whatever signs it holds."""
    has_signs = isinstance(v, str) and _FORMULA_SIGNS.search(v)
    return v if has_signs and not any(source.has(v) for source in sources) else None


def main_effects(names: Iterable[str]) -> Any:
    """The formula of an intercept and these columns, whatever their names hold."""

    factors = [Factor("1", eval_method="literal")]
    factors += [Factor(name, eval_method="lookup") for name in names]
    return SimpleFormula([Term([factor]) for factor in factors])


def formula_variables(formula: str, is_column: Callable[[str], bool]) -> list[str]:
    """The columns that a formula reads, in the order in which it mentions them."""

    try:
        parsed = Formula(formula)
    except Exception as error:
        raise ValueError(
            f"`v` is {formula!r}, which is neither a column nor a formula: "
            f"{str(error).splitlines()[0]} Put names with spaces or symbols in backticks."
        ) from None
    if not isinstance(parsed, SimpleFormula):
        raise ValueError(
            f"`v` is {formula!r}, but a formula here has only a right-hand side, as in "
            "'~ age + sex'."
        )
    # formulaic's own list misses the arguments of splines, and cuts names at a dot.
    names: list[str] = []
    for factor in (factor for term in parsed for factor in term.factors):
        if factor.eval_method.value == "lookup":
            names.append(factor.expr)
        elif factor.eval_method.value == "python":
            nodes = _syntax(factor.expr)
            called = [node.func for node in nodes if isinstance(node, ast.Call)]
            read = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
            names += [name for name in read if name not in _BUILT_IN or is_column(name)]
    return list(dict.fromkeys(names))


def formula_terms(frame: pd.DataFrame, formula: Any) -> tuple[FloatArray, list[str], Any]:
    """The terms, their names, and formulaic's record of them, which is `formula` for new rows."""

    is_fitted = isinstance(formula, ModelSpec)
    text = str(formula.formula if is_fitted else formula)
    keywords = {} if is_fitted else {"na_action": "ignore"}
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # An unseen level would otherwise count as the first one.
            warnings.simplefilter("error", DataMismatchWarning)
            table = model_matrix(formula, frame.reset_index(drop=True), context={}, **keywords)
        matrix = table.to_numpy(dtype=float)
    except Exception as error:
        hint = " To compute with a group, compare it first, as in I((sex == 'm') * age)."
        raise ValueError(
            f"The formula {text!r} cannot be evaluated on `v`. {error}"
            + hint * ("categor" in str(error).lower() and "TypeError" in str(error))
        ) from error
    # Numbers are read as floats, but C(k) should name its groups as they were given.
    names = [re.sub(r"(\[(?:T\.)?-?\d+)\.0\]", r"\1]", str(name)) for name in table.columns]
    if (faulty := ~np.isfinite(matrix)).any():
        term = int(faulty.any(axis=0).argmax())
        raise ValueError(
            f"The term {names[term]!r} is not a finite number "
            f"{in_rows(faulty[:, term], frame.index)}. Change the formula, or drop those rows."
        )
    return matrix, names, table.model_spec


def refuse_misread_columns(spec: Any, frame: pd.DataFrame) -> None:
    """Refuse what formulaic would take silently, and not as it was meant."""
    for name in (INTERCEPT, "1"):
        if name in frame:
            raise ValueError(f"A formula takes the column {name!r} for its intercept. Rename it.")
    for code in (code for term in spec.formula for code in _code_in(term)):
        for name, value in _comparisons(code):
            if name in frame and frame[name].dtype == "category":
                groups = frame[name].cat.categories.tolist()
                meant = [each for each in groups if _spelling(each) == _spelling(value)]
                if meant and value not in groups:
                    raise ValueError(
                        f"{code} compares {name!r} with {value!r}, which no row equals. Write the "
                        f"group as the column has it: {meant[0]!r}."
                    )


def _spelling(value: Any) -> str:
    return folded(label_of(value))


def term_using_other_rows(spec: Any, frame: pd.DataFrame, matrix: FloatArray) -> str | None:
    """A term such as ``I(age - age.mean())``, which at new rows would use their mean.

    Such a term changes at one of its extremes, if that row is evaluated alone.
    """
    for term, columns in spec.term_indices.items():
        if not (columns and _code_in(term)):
            continue
        values = matrix[:, columns[0]]
        for row in {values.argmin(), values.argmax()}:
            try:
                alone = formula_terms(frame.iloc[[row]], spec.subset([term]))[0][0, 0]
            except ValueError:
                return str(term)
            if abs(alone - values[row]) > 1e-8 * np.abs(values).max():
                return str(term)
    return None


def _code_in(term: Any) -> list[str]:
    return [factor.expr for factor in term.factors if factor.eval_method.value == "python"]


def _syntax(code: str) -> list[ast.AST]:
    """The nodes of a factor such as ``bs(age, df=4)``. A name in backticks is a plain name."""
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        quoted[name := f"_quoted{len(quoted)}_"] = match[1]
        return name

    nodes = list(ast.walk(ast.parse(re.sub(r"`([^`]*)`", stand_in, code).strip())))
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    return nodes


def _comparisons(code: str) -> Iterator[tuple[str, Any]]:
    """Each name and constant in the likes of ``sex == 1`` and ``stage.isin([1, 2])``."""
    for node in _syntax(code):
        match node:
            case ast.Compare(left=left, comparators=[right]):
                sides = [left, right]
            case ast.Call(func=ast.Attribute(value=left, attr="isin" | "eq" | "ne"), args=[right]):
                sides = [left, *getattr(right, "elts", [right])]
            case _:
                continue
        names = [side.id for side in sides if isinstance(side, ast.Name)]
        constants = [side.value for side in sides if isinstance(side, ast.Constant)]
        yield from ((name, value) for name in names for value in constants)
