"""A table as people hold it, with strings, gaps and dates, and the cells that they run on it."""

SETUP = """
import numpy as np, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import classification_report, f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
rng, n = np.random.default_rng({rows}), {rows}
df = pd.DataFrame(rng.lognormal(size=(n, 12)).round(2)).add_prefix("use_")
df["plan"] = rng.choice(["basic", "plus", "team", "trial"], n)
df["region"] = rng.choice([f"region {{k}}" for k in range(12)], n)
urge = np.log1p(df.use_0) - np.log1p(df.use_1) * (df.plan != "team") + (df.use_2 > 2)
df["left"] = np.where(urge + rng.logistic(size=n) / 2 > 1, "yes", "no")
df["spend"] = 50 + 20 * urge + rng.gamma(2, 5, n)
df["account"] = [f"A{{k:06}}" for k in rng.integers(n // 3, size=n)]
df.loc[rng.random(n) < 0.1, "use_3"] = np.nan
X, y = df.drop(columns=["left", "spend", "account"]), df["left"]
numbers = list(X.select_dtypes("number"))
def prepared(learner):
    filled = make_pipeline(SimpleImputer(), StandardScaler())
    steps = (filled, numbers), (OneHotEncoder(), ["plan", "region"])
    return make_pipeline(make_column_transformer(*steps), learner)
"""
SPLIT = "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)"
FIT = "model = prepared(LogisticRegression()).fit(X_train, y_train)"
SEARCH = """search = GridSearchCV(
    prepared(DecisionTreeClassifier(random_state=0)), {"decisiontreeclassifier__max_depth": [2, 5]}
).fit(X_train, y_train)"""
CELLS = {
    "a score": f"{SPLIT}\n{FIT}\nmodel.score(X_test, y_test)",
    "a report and AUC": f"""{SPLIT}\n{FIT}
print(classification_report(y_test, model.predict(X_test)))
roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])""",
    "a score by hand": f"""{SPLIT}
guess = prepared(Ridge()).fit(X_train, df.spend[X_train.index]).predict(X_test)
np.sqrt(((df.spend[X_test.index] - guess) ** 2).mean())""",
    "19 thresholds": f"""{SPLIT}\n{FIT}
chance = model.predict_proba(X_test)[:, 1]
[f1_score(y_test == "yes", chance > cut) for cut in np.arange(1, 20) / 20]""",
    "a cross-validation": "cross_val_score(prepared(LogisticRegression()), X, y).mean()",
    "a fold loop": """scores = []
for a, b in KFold(shuffle=True, random_state=0).split(X):
    fold = prepared(LogisticRegression()).fit(X.iloc[a], y.iloc[a])
    scores.append(fold.score(X.iloc[b], y.iloc[b]))
np.mean(scores)""",
    "a search": f"{SPLIT}\n{SEARCH}\nsearch.best_score_, search.score(X_test, y_test)",
}
