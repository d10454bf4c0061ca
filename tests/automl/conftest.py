import numpy as np
import polars as pl
import pytest


@pytest.fixture
def sales():
    """Each customer has a level of their own, which only memorising the customer's `size` can learn."""
    random = np.random.default_rng(0)
    customer, shop, x = random.integers(0, 60, 900), random.choice(["north", "south", "east"], 900), random.random(900)
    level = random.normal(size=60)[customer]
    return pl.DataFrame(
        {
            "customer": customer,
            "size": random.normal(size=60)[customer].round(3),
            "day": random.integers(0, 100, 900),
            "shop": shop,
            "x": x.round(2),
            "y": np.exp(2 * x + (shop == "north") + 0.5 * level + 0.3 * random.normal(size=900)),
        }
    )
