"""Cells that are hard to watch cheaply, each after the code that makes its data."""

import importlib.util

SPLIT = "A, B, a, b = train_test_split(X, y, random_state=1)\n"
SMALL = "X = rng.normal(size=(1500, 12)); y = X[:, 0] + rng.normal(size=1500) > 0\n"
BOOSTED = SMALL + SPLIT + "import lightgbm as lgb, xgboost as xgb"
CELLS = {
    "booster that logs 1,000 rounds": (
        BOOSTED,
        "xgb.train({'nthread': 1, 'max_depth': 2}, D := xgb.DMatrix(A, a), 1000,"
        " evals=[(D, 'a'), (xgb.DMatrix(B, b), 'b')])",
    ),
    "booster cross-validated for 300 rounds": (
        BOOSTED,
        "lgb.cv({'num_threads': 1, 'num_leaves': 4, 'verbose': -1}, lgb.Dataset(X, y), 300)",
    ),
    "booster that logs on 100,000 rows": (
        BOOSTED.replace("1500", "100_000"),
        "lgb.LGBMClassifier(n_jobs=1, verbose=-1).fit(A, a, eval_set=[(B, b)]).score(B, b)",
    ),
    "30 boosters that stop early": (
        BOOSTED,
        "for rate in np.linspace(0.05, 0.5, 30):\n"
        "    xgb.XGBClassifier(n_jobs=1, learning_rate=rate, early_stopping_rounds=9)"
        ".fit(A, a, eval_set=[(B, b)])",
    ),
    "40 epochs of partial_fit": (
        SMALL + SPLIT,
        "m = SGDClassifier()\nfor _ in range(40): m.partial_fit(A, a, [0, 1]).score(B, b)",
    ),
    "frame of 800,000 × 60": (
        "X = pd.DataFrame(rng.normal(size=(800_000, 60))); y = X[3] - X[4]",
        SPLIT + "Ridge().fit(A, a).score(B, b)",
    ),
    "array of 5,000,000 × 4": (
        "X = rng.normal(size=(5_000_000, 4)); y = X[:, 0] > 0",
        SPLIT + "GaussianNB().fit(A, a).score(B, b)",
    ),
    "scaled array of 400,000 × 30": (
        "X = rng.normal(size=(400_000, 30)); y = X[:, 0] > 0",
        SPLIT + "s = StandardScaler().fit(A)\n"
        "GaussianNB().fit(s.transform(A), a).score(s.transform(B), b)",
    ),
    "string labels on 500,000 rows": (
        "X = rng.normal(size=(500_000, 3)); y = pd.Series(np.where(X[:, 0] > 0, 'yes', 'no'))",
        SPLIT + "GaussianNB().fit(A, a).score(B, b)",
    ),
    "memory map of 200,000 × 300": (
        "X = np.memmap(tempfile.TemporaryFile(), 'f4', 'w+', shape=(200_000, 300))\n"
        "X[:, :5] = rng.random((200_000, 5)); y = X[:, 0] > 0.5",
        "MultinomialNB().fit(X[:150_000], y[:150_000]).score(X[150_000:], y[150_000:])",
    ),
    "frame of sparse columns": (
        "X = pd.get_dummies(rng.integers(0, 1500, 60_000), sparse=True, dtype=float)\n"
        "y = rng.integers(0, 2, 60_000)",
        "MultinomialNB().fit(X[:45_000], y[:45_000]).score(X[45_000:], y[45_000:])",
    ),
    "sparse matrix with 200,000 columns": (
        "X = sparse.random(80_000, 200_000, 5e-4, 'csr', rng=rng); y = rng.integers(0, 2, 80_000)",
        SPLIT + "MultinomialNB().fit(A, a).score(B, b)",
    ),
    "documents in a pipeline": (
        "X = [' '.join(map('w{}'.format, row)) for row in rng.integers(0, 5000, (20_000, 60))]\n"
        "y = rng.integers(0, 2, 20_000)",
        SPLIT + "make_pipeline(CountVectorizer(), MultinomialNB()).fit(A, a).score(B, b)",
    ),
    "split of text columns": (
        "X = pd.DataFrame(rng.integers(0, 10**6, (250_000, 10))).astype(str); y = X.pop(0)",
        SPLIT,
    ),
    "split of embeddings in cells": (
        "X = pd.DataFrame({'e': list(rng.random((3000, 768)))}); y = rng.integers(0, 2, 3000)",
        SPLIT,
    ),
    "split of images": (
        "X = rng.integers(0, 256, (60_000, 48, 48), 'u1'); y = rng.integers(0, 10, 60_000)",
        SPLIT,
    ),
    "nearest neighbours on 20,000 rows": (
        "X = rng.normal(size=(20_000, 30)); y = X[:, 0] > 0",
        SPLIT + "KNeighborsClassifier().fit(A, a).score(B, b)",
    ),
    "30 values of k": (
        SMALL + SPLIT,
        "for k in range(1, 31): KNeighborsClassifier(k).fit(A, a).score(B, b)",
    ),
    "200 ridge penalties": (
        SMALL + SPLIT,
        "for c in np.geomspace(0.1, 1e4, 200): Ridge(c).fit(A, a).score(B, b)",
    ),
    "frame of 60,000 × 24 with ids": (
        "X = pd.DataFrame(rng.integers(0, 5000, (60_000, 24)) / ([1] * 12 + [7] * 12))\n"
        "X = X.add_prefix('c'); y = X.c12 + 300 * rng.normal(size=60_000)",
        SPLIT + "Ridge().fit(A, a).score(B, b)",
    ),
    "40 sets of columns": (
        "X = pd.DataFrame(rng.normal(size=(3000, 42))); y = X[0] + rng.normal(size=3000)\n" + SPLIT,
        "for k in range(2, 42): Ridge().fit(A.iloc[:, :k], a).score(B.iloc[:, :k], b)",
    ),
    "1,500 thresholds": (
        "y = rng.integers(0, 2, 2000); p = rng.random(2000) + 0.4 * y",
        "for t in np.linspace(0.1, 1.3, 1500): f1_score(y, p > t)",
    ),
    "2,000 bootstrap resamples": (
        "y = rng.integers(0, 2, 500); p = np.where(rng.random(500) < 0.8, y, 1 - y)",
        "for i in rng.integers(0, 500, (2000, 500)): accuracy_score(y[i], p[i])",
    ),
    "online learning": (
        "X = rng.random((30_000, 15)); y = X[:, 0] > 0.5",
        "m = SGDClassifier().partial_fit(X[:50], y[:50], [False, True])\n"
        "for i in range(50, 30_000, 50):\n"
        "    m.score(X[i:i + 50], y[i:i + 50]); m.partial_fit(X[i:i + 50], y[i:i + 50])",
    ),
    "5,000 single predictions": (
        SMALL + "m = LogisticRegression().fit(X, y)",
        "for i in range(5000): m.predict(X[i % 1500, None])",
    ),
    "leave-one-out by hand, 300 rows": (
        "X = rng.normal(size=(300, 5)); y = X[:, 0] > 0",
        "for i, j in LeaveOneOut().split(X): GaussianNB().fit(X[i], y[i]).score(X[j], y[j])",
    ),
    "300 tiny fits on new splits": (
        "X = rng.normal(size=(200, 4)); y = X[:, 0] + rng.normal(size=200) > 0",
        "for seed in range(300):\n"
        "    A, B, a, b = train_test_split(X, y, random_state=seed)\n"
        "    GaussianNB().fit(A, a).score(B, b)",
    ),
    "home-made predict, row by row": (
        "class Tree:\n"
        "    def predict(self, row, depth=0):\n"
        "        return row[0] > 0 if depth == 5 else self.predict(row, depth + 1)\n"
        "rows = rng.normal(size=(30_000, 3)).tolist()",
        "p = [Tree().predict(row) for row in rows]",
    ),
    "cross-validation, 100 small folds": (
        SMALL,
        "cross_val_score(GaussianNB(), X, y, cv=100)",
    ),
    "20,000 printed lines": ("", "for i in range(20_000): print(i, i / 7)"),
    "pandas alone": (
        "X = pd.DataFrame({'k': rng.integers(0, 2000, 50_000), 'v': rng.random(50_000)})",
        "X.groupby('k').v.transform(lambda g: g - g.mean()); X.apply(lambda r: r.v + 1, axis=1)",
    ),
}

NETWORK = """import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
X = torch.randn({shape}); y = (X.flatten(1)[:, 0] > 0).long(); cut = len(y) * 4 // 5
net = nn.Sequential({layers}); optimizer = torch.optim.Adam(net.parameters())
train, test = TensorDataset(X[:cut], y[:cut]), TensorDataset(X[cut:], y[cut:])"""
EPOCHS = """for epoch in range(4):
    for xb, yb in DataLoader(train, 64, shuffle=True):
        optimizer.zero_grad(); nn.functional.cross_entropy(net(xb), yb).backward(); optimizer.step()
    with torch.no_grad():
        right = sum((net(xb).argmax(1) == yb).sum().item() for xb, yb in DataLoader(test, 256))
    print(right / len(test))"""
MLP = "nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 2)"
CNN = (
    "nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 32, 3), nn.ReLU(), "
    "nn.MaxPool2d(2), nn.Flatten(), nn.Linear(800, 2)"
)
if importlib.util.find_spec("torch"):
    CELLS |= {
        "PyTorch, small CNN": (NETWORK.format(shape="6000, 1, 28, 28", layers=CNN), EPOCHS),
        "PyTorch, tiny MLP": (NETWORK.format(shape="30_000, 20", layers=MLP), EPOCHS),
        "PyTorch, 500 epochs on whole tensors": (
            NETWORK.format(shape="1000, 20", layers=MLP) + "; (A, a), (B, b) = train[:], test[:]",
            "seen = []\nfor epoch in range(500):\n"
            "    optimizer.zero_grad(); nn.functional.cross_entropy(net(A), a).backward()\n"
            "    optimizer.step(); seen.append((net(B).argmax(1) == b).float().mean().item())",
        ),
    }
CELLS["grid search, 300 tiny fits"] = (
    "from sklearn.model_selection import GridSearchCV\n"
    "X = rng.normal(size=(1000, 20)); y = X[:, 0] + rng.normal(size=1000)",
    "GridSearchCV(Ridge(), {'alpha': np.logspace(-2, 3, 60)}).fit(X, y);",
)
if importlib.util.find_spec("optuna"):
    CELLS["Optuna, 60 tiny trials"] = (
        "import optuna; optuna.logging.set_verbosity(optuna.logging.ERROR)\n"
        "X = rng.normal(size=(1000, 10)); y = X[:, 0] + rng.normal(size=1000) > 0\n"
        "A, B, a, b = train_test_split(X, y, random_state=0)",
        "def objective(trial):\n"
        "    model = SGDClassifier(alpha=trial.suggest_float('alpha', 1e-4, 1, log=True))\n"
        "    return accuracy_score(b, model.fit(A, a).predict(B))\n"
        "study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))\n"
        "study.optimize(objective, 60)",
    )
