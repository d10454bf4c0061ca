"""The manual's recipe for scoring a frame in ONNX Runtime gives what ``predict`` gives."""

import numpy as np
import pandas as pd
import pytest

import hornbeam
from tests.api.onnx.scoring import outputs_of, session_of
from tests.docs.pages import blocks_of

CODES = np.arange(200) % 4
DAYS = pd.to_datetime(["2024-01-01 00:00", "2024-01-01 01:00", "2024-03-01 00:00", None])
COLUMNS = {
    "dates": DAYS,
    "dates in nanoseconds": DAYS.as_unit("ns"),
    "dates in a time zone": DAYS.tz_localize("Asia/Tokyo"),
    "dates as categories": pd.Categorical(DAYS),
    "durations": DAYS - DAYS[0],
    "None beside its name": pd.Series(["None", "Brick", "", None], dtype=object),
    "NaN beside its name": pd.Categorical(["nan", "Brick", "", None]),
    "NA beside its name": pd.array(["<NA>", "Brick", "", None], dtype="string"),
    "labels that differ in padding": pd.Series(["a", "a ", "a\t", None], dtype=object),
    "nullable integers": pd.array([1, 2, 3, None], dtype="Int64"),
    "nullable booleans": pd.array([True, False, True, None], dtype="boolean"),
    "numbers as categories": pd.Categorical([10, 30, 20, None]),
    "long integers as categories": pd.Categorical.from_codes([0, 1, 2, -1], [2**60, 2**60 + 1, 2**60 + 2]),
}


def follow_recipe(model, frame):
    """Runs the block of the page that makes a session's inputs. It ends by comparing the result with Hornbeam's."""
    (block,) = [block for block in blocks_of("docs/ecosystem.md") if "session.run" in block.code]
    exec(block.code, {"np": np, "classifier": model, "session": session_of(model.to_onnx()), "new_frame": frame})


@pytest.mark.parametrize("kind", COLUMNS)
def test_the_recipe_converts_each_kind_of_column(kind):
    frame = pd.DataFrame({"column": COLUMNS[kind]}).iloc[CODES]
    model = hornbeam.XGBClassifier(n_estimators=5).fit(frame, CODES)
    follow_recipe(model, frame)
    follow_recipe(model, frame[3:4])  # only a missing value


@pytest.mark.parametrize("padding", [" ", "\t", "\r", "\u00a0", "\u3000"])
def test_only_ordinary_spaces_are_trimmed(padding):
    frame = pd.DataFrame({"town": np.array(["Ayr", "Bath", "Cork", None])[CODES]})
    model = hornbeam.XGBRegressor(n_estimators=5).fit(frame, CODES)
    padded = pd.DataFrame({"town": [f"{padding}Bath{padding}"]})
    bath, missing = model.predict(frame)[[1, 3]]
    assert model.predict(padded) == bath
    assert outputs_of(model.to_onnx(), padded)[0] == (bath if padding == " " else missing)
