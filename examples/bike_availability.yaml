# Bikes available at 20 stations in Toulouse in 2016, from JCDecaux's open API, as logged by OpenBikes:
# the stations' logs, stacked, with the columns station, moment, bikes and spaces.
# Readings come at irregular times, out of order, some twice, and with gaps of days.
source: ${DATA}/bike_station_log.csv.gz
id: station
time: moment
target: bikes
horizon: 12  # an hour
frequency: 5min
aggregate: last  # the last reading of each five minutes
fill: forward  # with no reading, the count has not changed
models: [linear, random_forest, xgboost, lstm]
