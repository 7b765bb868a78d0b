"""PCA and feature selection on scikit-learn's 8 x 8 images of digits, on the GPU if there is one."""

import numpy as np
from sklearn.datasets import load_digits

from dimred_gpu import PCA, FeatureSelector

try:
    import cupy

    xp = cupy if cupy.cuda.runtime.getDeviceCount() else np
except (ImportError, OSError, RuntimeError):  # no CuPy, or no driver for it
    xp = np

digits = load_digits()
X, y = xp.asarray(digits.data), digits.target  # the models compute where X is

pca = PCA(n_components=0.9).fit(X)
share = float(pca.explained_variance_ratio_.sum())
print(f"Running on {pca.device_}: {X.shape[0]} images of {X.shape[1]} pixels")
print(f"PCA: {pca.n_components_} components hold {share:.1%} of the variance, giving {pca.transform(X).shape}")

# Each pixel is scored at the darkness that tells the digits apart best.
selector = FeatureSelector(criterion="impurity", k=0.8, threshold="best").fit(X, y)
best = [digits.feature_names[column] for column in selector.order_[:3].tolist()]
print(f"Selection: {selector.k_} pixels hold 80% of the information gain, giving {selector.transform(X).shape}")
print("Most telling pixels:", ", ".join(best))
