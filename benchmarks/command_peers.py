"""What a user would write in place of each command that `commands.py` times.

Each job imports what it needs inside its function, so that a process pays for its own imports only.
"""

import sys


def coefficient_table(path, formula):
    """pandas and statsmodels, from a CSV file to the printed summary."""
    import pandas as pd
    from statsmodels.formula.api import logit

    print(logit(formula, pd.read_csv(path)).fit(disp=False).summary())


def text_fit(path):
    """TF-IDF words and word pairs, with ten values of C tried in five folds."""
    import numpy as np
    import pandas as pd
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.pipeline import make_pipeline

    table = pd.read_csv(path)
    model = LogisticRegressionCV(alphas=np.logspace(1, -3.5, 10), cv=5, scoring="neg_log_loss")
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    make_pipeline(words, model).fit(table["text"], table["label"])
    print(model.alpha_)


def save_pipeline(path, numbers, categories, out):
    """Untimed: the scikit-learn model that `predict` loads."""
    import joblib
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers, categories = numbers.split(","), categories.split(",")
    table = pd.read_csv(path, nrows=20_000)
    encoder = make_column_transformer(
        (StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), categories)
    )
    joblib.dump(
        make_pipeline(encoder, LogisticRegression()).fit(table[numbers + categories], table["late"]), out
    )


def predict(model, path, out):
    """pandas and scikit-learn, from a CSV file to a CSV file of predictions."""
    import joblib
    import pandas as pd

    pipeline = joblib.load(model)
    probability = pipeline.predict_proba(pd.read_csv(path, usecols=pipeline.feature_names_in_))[:, 1]
    scored = pd.DataFrame({"prediction": (probability > 0.5).astype(int), "probability": probability})
    scored.to_csv(out, index=False)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
