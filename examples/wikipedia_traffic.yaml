# Daily views of 812 Wikipedia pages, from Wikimedia through Kaggle's Web Traffic Time Series Forecasting
# (rows of train_2.csv). There is a column per date; some cells are empty, and many pages have spikes.
# Prophet needs an extra. In the checkout: pip install ".[prophet]"
source: ${DATA}/wiki_wide.csv.gz
layout: dates_in_columns
id: Page
time: date  # with this layout, `time` and `target` name the columns to make
target: views
horizon: 60
outliers: true
metric: smape
models: [xgboost, lstm, prophet]
