"""Made-up tables for survival, ranking and anomaly detection, with known rules."""

import numpy as np
import pandas as pd


def lifetimes(rows=600, seed=0):
    """Whole months until leaving, at a rate of 0.1 × e^risk, cut off at random and at 24."""
    random = np.random.default_rng(seed)
    risk, plan = random.normal(size=rows).round(3), random.choice(["basic", "plus"], rows)
    months = np.floor(random.exponential(10 / np.exp(risk)))
    seen = np.minimum(24, random.integers(1, 40, rows))
    columns = {"risk": risk, "plan": plan, "y": np.minimum(months, seen), "left": months <= seen}
    return pd.DataFrame(columns)


def searches(queries=60, seed=0):
    """Relevance follows `match`. The rows of a query are scattered, and one has a single row."""
    random = np.random.default_rng(seed)
    query = np.r_[random.integers(queries, size=8 * queries), queries]
    match = random.normal(size=len(query)).round(3)
    relevance = np.digitize(match + random.normal(0, 0.3, len(query)), [0, 1]) * (query > 0)
    shop = random.choice(["a", "b"], len(query))
    names = [f"q{seed}-{number}" for number in query]
    return pd.DataFrame({"query": names, "match": match, "shop": shop, "y": relevance})


def orders(rows=600, seed=0, year=2024):
    """The price follows the weight, the carrier the city, and delivery takes up to four days."""
    random = np.random.default_rng(seed)
    weight, city = random.uniform(1, 9, rows).round(2), random.choice(["Oslo", "Rome"], rows)
    placed = pd.Timestamp(year, 1, 1) + pd.to_timedelta(random.integers(200, size=rows), "D")
    columns = {
        "weight": weight,
        "price": (3 * weight + random.normal(0, 0.5, rows)).round(2),
        "city": city,
        "carrier": np.where(city == "Oslo", "Post", "Posta"),
        "discount": np.where(random.random(rows) < 0.2, np.nan, random.integers(20, size=rows)),
        "placed": placed,
        "delivered": placed + pd.to_timedelta(random.integers(1, 5, rows), "D"),
    }
    return pd.DataFrame(columns)
