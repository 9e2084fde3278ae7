"""Write two simulated credit tables to the current directory. No row describes a real person.

loans.csv has two years of loans with their outcomes. applications.csv has later applications without
outcomes, whose applicants use more of their credit limits, so that there is drift to find.
"""

import numpy as np
import polars as pl

PURPOSE_EFFECTS = {"car": -0.3, "home": -0.35, "education": 0.0, "holiday": 0.45, "debts": 0.5, "boat": 0.1}


def simulate_loans(row_count, first_day, day_count, mean_utilization, seed):
    rng = np.random.default_rng(seed)
    age = 19 + rng.gamma(4, 6, row_count).astype(int)
    income = (rng.lognormal(10.4, 0.5, row_count) // 100 * 100).astype(int)
    utilization = rng.beta(3 * mean_utilization, 3 * (1 - mean_utilization), row_count).round(2)
    late_payments = rng.poisson(0.15 + utilization)
    purpose = rng.choice(list(PURPOSE_EFFECTS), row_count, p=[0.3, 0.25, 0.15, 0.1, 0.195, 0.005])
    has_income = rng.random(row_count) > 0.06
    log_odds = (
        -3.4
        + 2 * np.exp((19 - age) / 8)
        - 0.8 * (np.log(income) - 10.4)
        + 4 * utilization**4
        + 0.9 * np.sqrt(late_payments)
        + 0.6 * ~has_income
        + np.array([PURPOSE_EFFECTS[name] for name in purpose])
    )
    return pl.DataFrame(
        {
            "loan_id": 100_000 * seed + np.arange(row_count),
            "opened": np.datetime64(first_day) + np.sort(rng.integers(day_count, size=row_count)),
            "age": age,
            "income": pl.Series(income).set(pl.Series(~has_income), None),
            "utilization": utilization,
            "late_payments": late_payments,
            "purpose": purpose,
            "default": (rng.logistic(size=row_count) < log_odds).astype(int),
        }
    )


if __name__ == "__main__":
    simulate_loans(6000, "2023-01-01", 731, 0.35, seed=1).write_csv("loans.csv")
    simulate_loans(1500, "2025-01-01", 90, 0.48, seed=2).drop("default").write_csv("applications.csv")
