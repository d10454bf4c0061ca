"""What tests need to know about the XGBoost that they compare with."""

import json

from packaging.version import Version


def is_3_5(library):
    """Whether it is XGBoost 3.5 or later."""
    return library.__name__ == "xgboost" and Version(library.__version__) >= Version("3.5")


def rates_for(library, rates):
    """A schedule that acts as in Hornbeam, where a rate is set after its round. XGBoost 3.5 sets it before.

    ``rates[0]`` must be the parameter ``eta``, and ``rates[i]`` is the rate of round ``i``.
    """
    return rates if is_3_5(library) else rates[1:]


def as_written_by(xgboost, configuration):
    """The text of ``save_config`` under this XGBoost's version, since it skips that of any other."""
    return json.dumps(json.loads(configuration) | {"version": Version(xgboost.__version__).release})
