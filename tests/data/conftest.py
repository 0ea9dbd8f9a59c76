import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def orders():
    """60 stores for 20 days each. The day's demand is logged after its order."""
    rng, rows = np.random.default_rng(0), []
    for store in range(60):
        stock, region = 5, ("north", "south", "west")[store % 3]
        for day in range(1, 21):
            order, demand = int(rng.integers(6)), int(rng.poisson(3))
            sold = min(stock + order, demand)
            profit = 2.0 * sold - order - 0.125 * stock
            rows.append((f"S{store:02}", day, region, stock, order, demand, profit))
            stock = min(stock + order - sold, 12)
    return pd.DataFrame(rows, columns=["store", "day", "region", "stock", "action", "demand", "reward"])
