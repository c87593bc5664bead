# Cars in one car park, as if counted in a daily satellite image. The data is GENERATED, not observed:
# `python examples/car_counts.py` writes it. Cloud hides cars, so cloudy days undercount.
source: car_counts.csv
time: date
target: cars
horizon: 14
mask: {column: cloud_cover, above: 0.2}
models:
  lstm: {layers: 2}
  sklearn: {estimator: RandomForestRegressor, n_estimators: 50, min_samples_leaf: 5, max_features: 0.3}
